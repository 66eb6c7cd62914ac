#include "host/cli/responder.hpp"

#include <optional>
#include <utility>

#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {

Responder::Responder(const RunOptions& options, Console& console)
    : options_(options),
      console_(console),
      loaded_(options.model, console),
      adapter_(sole_adapter(loaded_.model)),
      tokenizer_(loaded_.model.tokenizer()) {
  if (!options.raw && !loaded_.info.has_chat_template) {
    fail(ErrorKind::unsupported,
         "{} has no chat template, so it cannot chat. Pass --raw to have it continue the text",
         options.model.name);
  }
}

std::vector<api::Token> Responder::prompt_for(const std::string& message) const {
  if (options_.raw) return tokenizer_.tokenize(message);
  std::vector<api::Message> messages;
  if (options_.system) messages.push_back({"system", *options_.system});
  messages.insert(messages.end(), turns_.begin(), turns_.end());
  messages.push_back({"user", message});
  return tokenizer_.chat(messages);
}

std::string Responder::reply(std::span<const api::Token> prompt) const {
  std::string text;
  const auto stream = [&text](api::Token /*token*/, std::string_view piece) {
    if (interrupted()) return false;
    text += piece;
    print(piece);
    return true;
  };
  std::optional<api::Result> result;
  try {
    result = wait(loaded_.model.generate(prompt, generate_options(), {.on_token = stream}));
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

void Responder::remember(std::string message, std::string reply) {
  turns_.push_back({"user", std::move(message)});
  turns_.push_back({"assistant", std::move(reply)});
}

api::GenerateOptions Responder::generate_options() const {
  const tenon_sampling sampling = options_.sampling.applied_to(loaded_.model.sampling());
  console_.log().debug("sampling with --seed {} --temperature {} --top-k {} --top-p {} --min-p {}",
                       sampling.seed, sampling.temperature, sampling.top_k, sampling.top_p,
                       sampling.min_p);
  return {.max_tokens = options_.max_tokens.value_or(0),
          .sampling = sampling,
          .stop_strings = options_.stop_strings,
          .continue_text = options_.raw,
          .adapter = adapter_};
}

void Responder::explain_cut(const api::Result& result) const {
  if (result.generated_tokens == options_.max_tokens) {
    console_.log().info("the reply was cut off by --max-tokens {}", result.generated_tokens);
  } else {
    console_.log().warn("the reply was cut off: the context of {} tokens is full", context());
  }
}

}  // namespace tenon::cli
