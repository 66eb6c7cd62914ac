#include "host/cli/conversation.hpp"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include <unistd.h>

#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/user_text.hpp"
#include "host/common/sampling.hpp"

namespace tenon::cli {
namespace {

std::string read_schema(const RunOptions& options) {
  const std::string& given = options.json_schema;
  if (options.json) return R"({"type": "object"})";
  if (given.empty() || given.starts_with('{')) return given;
  std::string text = read_user_text(given);
  if (text.empty()) fail(ErrorKind::invalid_argument, "{} is empty", input_name(given));
  return text;
}

std::vector<std::string> read_files(const std::vector<MediaPath>& media) {
  std::vector<std::string> files;
  files.reserve(media.size());
  for (const MediaPath& one : media) files.push_back(read_input(one.path));
  return files;
}

/// Turns a message's text into parts, of which it is the last.
void attach(const std::vector<MediaPath>& media, Json& content) {
  Json parts = Json::array();
  for (const MediaPath& one : media) {
    parts.push_back({{"type", one.kind == TENON_MEDIA_VIDEO ? "video" : "image"}});
  }
  parts.push_back({{"type", "text"}, {"text", std::move(content)}});
  content = std::move(parts);
}

}  // namespace

Conversation::Conversation(const RunOptions& options, Console& console)
    : options_(options),
      console_(console),
      reply_options_{.json_schema = read_schema(options),
                     .reasoning = options.thinking != false,
                     .chat = !options.raw},
      files_(read_files(options.media)),
      loaded_(options.model, console),
      adapter_(sole_adapter(loaded_.model)),
      tokenizer_(loaded_.model.tokenizer()),
      format_(loaded_.model.reply_format(reply_options_)) {
  if (loaded_.info.embedding_size > 0 || loaded_.info.is_reranker) {
    fail(ErrorKind::unsupported, "{} is {}, which generates nothing. `tenon serve` can run it",
         options.model.name, loaded_.info.is_reranker ? "a reranker" : "an embedding model");
  }
  if (!options.raw && !loaded_.info.has_chat_template) {
    fail(ErrorKind::unsupported,
         "{} has no chat template, so it cannot chat. Pass --raw to have it continue the text",
         options.model.name);
  }
  for (size_t i = 0; i < files_.size(); ++i) {
    const auto& [kind, path] = options.media[i];
    media_.push_back(loaded_.model.media(kind, std::exchange(files_[i], {}), input_name(path)));
  }
  if (media_.empty()) return;
  if (const api::Prompt least = prompt_for(""); !leaves_room_for_a_reply(least)) {
    fail(ErrorKind::invalid_argument,
         "the images and videos make a prompt of {} tokens, but the context holds {}, reply "
         "included; lower --max-image-tokens, or raise --context",
         least.ids().size(), context());
  }
}

api::Prompt Conversation::prompt_for(const std::string& message) const {
  Json messages = Json::array();
  for (const auto& [role, text] : turns_) messages.push_back({{"role", role}, {"content", text}});
  messages.push_back({{"role", "user"}, {"content", message}});
  if (!media_.empty()) attach(options_.media, messages.front()["content"]);
  if (options_.system) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", *options_.system}});
  }
  api::ChatOptions chat;
  if (options_.thinking) chat.variables_json = Json{{"enable_thinking", *options_.thinking}}.dump();
  std::vector<const tenon_media*> media(media_.size());
  std::ranges::transform(media_, media.begin(), &api::Media::get);
  return loaded_.model.prompt(messages.dump(-1, ' ', false, Json::error_handler_t::replace), media,
                              chat);
}

std::string Conversation::stream_reply(const auto& prompt) const {
  std::string text;
  bool is_reasoning = false;
  const auto stream = [&](tenon_part_kind kind, std::string_view piece) {
    if (interrupted()) return false;
    const bool was_reasoning = std::exchange(is_reasoning, kind == TENON_PART_REASONING);
    if (console_.verbosity() != Verbosity::quiet && (is_reasoning || was_reasoning)) {
      std::ignore = write_all(STDERR_FILENO, is_reasoning ? piece : "\n\n");
    }
    if (is_reasoning) return true;
    text += piece;
    print(piece);
    return true;
  };
  std::optional<api::Result> result;
  try {
    std::vector<tenon_logit_bias> biases;
    result = wait(loaded_.model.generate(prompt, generate_options(biases), {.on_part = stream}));
  } catch (...) {
    if (!interrupted()) {
      if (!text.empty()) print("\n");
      throw;
    }
  }
  print("\n");
  if (result && result->reason == TENON_FINISH_LENGTH) explain_cut(*result);
  return text;
}

std::string Conversation::reply(const api::Prompt& prompt) const { return stream_reply(prompt); }

void Conversation::continue_text(const std::string& text) const {
  stream_reply(tokenizer_.tokenize(text));
}

void Conversation::remember(std::string message, std::string reply) {
  turns_.push_back({"user", std::move(message)});
  turns_.push_back({"assistant", std::move(reply)});
}

api::GenerateOptions Conversation::generate_options(std::vector<tenon_logit_bias>& biases) const {
  const tenon_sampling sampling = overridden(loaded_.model.sampling(), options_.sampling, biases);
  console_.log().debug("sampling with --seed {} --temperature {} --top-k {} --top-p {} --min-p {}",
                       sampling.seed, sampling.temperature, sampling.top_k, sampling.top_p,
                       sampling.min_p);
  return {.max_tokens = options_.max_tokens.value_or(0),
          .sampling = sampling,
          .stop_strings = options_.stop_strings,
          .continue_text = options_.raw,
          .adapter = adapter_,
          .format = format_.get()};
}

void Conversation::explain_cut(const api::Result& result) const {
  if (!reply_options_.json_schema.empty()) {
    fail(ErrorKind::unsupported,
         "the JSON was cut off after {} tokens, by --max-tokens, --stop or the context",
         result.generated_tokens);
  }
  if (result.generated_tokens == options_.max_tokens) {
    console_.log().info("the reply was cut off by --max-tokens {}", result.generated_tokens);
  } else {
    console_.log().warn("the reply was cut off: the context of {} tokens is full", context());
  }
}

}  // namespace tenon::cli
