#include "host/server/jobs/prompt.hpp"

#include <algorithm>
#include <utility>

#include "core/support/utf8.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/jobs/embedding_prompt.hpp"
#include "host/server/jobs/truncation.hpp"

namespace tenon::server {
namespace {

Prompt prompt_of(const Chat& chat, const ChatFormat& format) {
  api::Prompt made = format.prompt(chat);
  Prompt prompt{.tokens = {made.ids().begin(), made.ids().end()}};
  const auto has_media = [](const ChatMessage& message) { return !message.attachments.empty(); };
  if (std::ranges::any_of(chat.messages, has_media)) prompt.with_media = std::move(made);
  return prompt;
}

Prompt tokenize(const Input& input, const std::string& field, const Lease& lease) {
  const ServedModel& model = lease.model();
  if (const auto* ids = std::get_if<std::vector<api::Token>>(&input)) return {*ids};
  if (!model.tokenizer) model.reject_text(field);
  if (const auto* text = std::get_if<std::string>(&input))
    return {model.tokenizer->tokenize(*text)};
  if (!model.chat) reject(field, "this model has no chat template, so it can only continue a text");
  try {
    if (const auto* question = std::get_if<Question>(&input)) {
      return prompt_of(question->chat(lease.decision_settings()), *model.chat);
    }
    return prompt_of(std::get<Chat>(input), *model.chat);
  } catch (const api::Error&) {
    ApiError error = to_api_error(std::current_exception());
    if (error.status == 400) error.param = field;
    throw std::move(error);
  }
}

/// A plain text has no system prompt, so none of it is shared.
size_t count_shared_tokens(const Input& input, std::span<const api::Token> tokens,
                           const Lease& lease) {
  const std::optional<ChatFormat>& format = lease.model().chat;
  if (const auto* question = std::get_if<Question>(&input)) {
    return format->count_shared_tokens(question->chat(lease.decision_settings()), tokens);
  }
  const auto* chat = std::get_if<Chat>(&input);
  return chat != nullptr ? format->count_shared_tokens(*chat, tokens) : 0;
}

/// `tokens` is the length of the prompts so far.
void check_echoed_logprobs(uint64_t tokens, const Generation& generation) {
  constexpr uint64_t max_logprobs = 1 << 20;
  if (!generation.echo || !generation.top_logprobs) return;
  if (tokens * generation.replies * (*generation.top_logprobs + 1) <= max_logprobs) return;
  reject("logprobs",
         "with echo, the prompts' tokens times n times (logprobs + 1) must be at most {}, and here "
         "reach {} times {} times {}; send fewer prompts at once, or lower n or logprobs",
         max_logprobs, tokens, generation.replies, *generation.top_logprobs + 1);
}

void check(const Prompt& prompt, const Generation& generation, const tenon_model_info& info) {
  const std::vector<api::Token>& tokens = prompt.tokens;
  const std::string& field = generation.input_field;
  if (tokens.empty()) reject(field, "{} has no tokens", field);
  if (generation.goal == Goal::count) return;
  if (generation.goal == Goal::labels && tokens.size() > Question::max_tokens) {
    throw ApiError(400, "context_length_exceeded",
                   fmt::format("a question's prompt has {} tokens, and the limit is {}",
                               tokens.size(), Question::max_tokens),
                   field);
  }
  const bool generates = generation.goal == Goal::reply && generation.max_tokens != uint64_t{0};
  if (tokens.size() + (generates ? 1 : 0) > info.context) {
    // Clients that compact a history know an overflow by the first words of this message.
    ApiError error(400, "context_length_exceeded",
                   fmt::format("the prompt exceeds the available context size: it has {} tokens, "
                               "but the context holds {}{}{}",
                               tokens.size(), info.context, generates ? ", reply included" : "",
                               prompt.with_media ? "; smaller images, or the server's "
                                                   "--max-image-tokens, may shorten it"
                                                 : ""),
                   field);
    error.overflow = {tokens.size(), info.context};
    throw std::move(error);
  }
  for (const api::Token token : tokens) {
    if (std::cmp_less(token, info.vocabulary)) continue;
    reject(field, "{} has token {}, outside the vocabulary of {}", field, token, info.vocabulary);
  }
}

/// Cuts a text where its tokens end, but never inside a character. A token that is not found in it,
/// as BOS is not, gets nothing, and the last gets what is left.
std::vector<std::string> cut(std::string_view text, const std::vector<api::Token>& tokens,
                             const api::Tokenizer& tokenizer) {
  const auto is_inside_character = [&](size_t at) {
    return at < text.size() && utf8::is_continuation(text[at]);
  };
  std::vector<std::string> pieces;
  size_t matched = 0;
  size_t given = 0;
  for (const api::Token token : tokens) {
    std::string bytes = tokenizer.token_bytes(token);
    // Some tokenizers put a space before the text.
    if (bytes.starts_with(' ') && !text.substr(matched).starts_with(' ')) bytes.erase(0, 1);
    if (text.substr(matched).starts_with(bytes)) matched += bytes.size();
    size_t end = matched;
    while (is_inside_character(end)) --end;
    pieces.emplace_back(text.substr(given, end - given));
    given = end;
  }
  pieces.back() += text.substr(given);
  return pieces;
}

std::vector<std::string> echo_of(const Input& input, const std::vector<api::Token>& tokens,
                                 const ServedModel& model) {
  if (!model.tokenizer) return std::vector<std::string>(tokens.size());
  const auto* text = std::get_if<std::string>(&input);
  return cut(text != nullptr ? *text : model.tokenizer->detokenize(tokens), tokens,
             *model.tokenizer);
}

}  // namespace

std::vector<Prompt> make_prompts(const Generation& generation, const Lease& lease) {
  const ServedModel& model = lease.model();
  std::vector<Prompt> prompts;
  uint64_t tokens = 0;
  for (const Input& input : generation.inputs) {
    Prompt prompt = generation.goal == Goal::embedding || generation.goal == Goal::relevance
                        ? make_embedding_prompt(generation, prompts.size(), model)
                        : tokenize(input, generation.input_field, lease);
    if (generation.drops_old_turns && prompt.tokens.size() >= model.info.context) {
      prompt = truncate_chat(
          std::get<Chat>(input), model.info.context, generation.max_tokens,
          [&](Chat chat) { return tokenize(std::move(chat), generation.input_field, lease); });
    }
    check(prompt, generation, model.info);
    tokens += prompt.tokens.size();
    check_echoed_logprobs(tokens, generation);
    if (!generation.end_user.empty() && generation.goal != Goal::count) {
      prompt.shared_tokens = count_shared_tokens(input, prompt.tokens, lease);
    }
    if (generation.echo) prompt.echo = echo_of(input, prompt.tokens, model);
    prompts.push_back(std::move(prompt));
  }
  return prompts;
}

}  // namespace tenon::server
