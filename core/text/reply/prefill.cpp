#include "core/text/reply/prefill.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "core/support/text.hpp"

namespace tenon {
namespace {

constexpr size_t npos = std::string_view::npos;

std::string spell(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  std::string text;
  for (const TokenId token : tokens) text += tokenizer.piece(token);
  return text;
}

std::string_view trim_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \n"), text.size()));
}

/// All behind the last header of the assistant's, or behind a later tool result.
std::optional<std::string_view> last_reply(const ChatStyle& style, std::string_view prompt) {
  const Tokenizer& tokenizer = style.tokenizer();
  // As the prompt has it, since SentencePiece adds spaces behind control tokens.
  const std::string header =
      spell(tokenizer, tokenizer.encode(style.conventions().reply_header, false));
  std::optional<size_t> start;
  for (const std::string_view tag : {trim(header), style.conventions().calls->result_close}) {
    const size_t at = tag.empty() ? npos : prompt.rfind(tag);
    if (at != npos) start = std::max(start.value_or(0), at + tag.size());
  }
  return start ? std::optional(trim_start(prompt.substr(*start))) : std::nullopt;
}

/// Makes control tokens of the reply's markers, and of nothing else.
std::vector<TokenId> encode_with_markers(const ChatStyle& style, std::string_view text) {
  const std::vector<std::string_view> tags = style.conventions().tags();
  PromptText marked{.text = std::string(text)};
  for (size_t at = 0; at < text.size();) {
    const auto tag = std::ranges::find_if(
        tags, [&](std::string_view one) { return text.substr(at).starts_with(one); });
    if (tag != tags.end()) {
      at += tag->size();
      continue;
    }
    if (marked.plain.empty() || marked.plain.back().end != at) marked.plain.push_back({at});
    marked.plain.back().end = ++at;
  }
  return style.tokenizer().encode(marked);
}

}  // namespace

Prefill find_prefill(const ChatStyle& style, std::span<const TokenId> prompt,
                     bool keeps_reasoning) {
  const std::string text = spell(style.tokenizer(), prompt);
  const std::optional<std::string_view> found = last_reply(style, text);
  if (!found) return {.ends_in_reasoning = style.ends_in_reasoning(prompt)};

  std::string_view reply = *found;
  const auto [open, close] = style.conventions().reasoning_tags();
  const bool has_reasoning = !open.empty() && reply.starts_with(trim(open));
  const size_t end = has_reasoning ? reply.find(close) : npos;
  if (has_reasoning && !keeps_reasoning)
    reply = end == npos ? "" : trim_start(reply.substr(end + close.size()));
  return {encode_with_markers(style, reply), has_reasoning && end == npos};
}

}  // namespace tenon
