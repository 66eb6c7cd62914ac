#include "core/text/reply/prefill.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "core/support/text.hpp"
#include "core/text/grammar/parser.hpp"
#include "core/text/reply/label.hpp"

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

/// False if no reading is left.
bool replay(const ChatStyle& style, std::span<const TokenId> tokens, grammar::Parser& parser) {
  for (const TokenId token : tokens) {
    parser.start_token();
    for (const char byte : style.bytes(token)) {
      if (!parser.read(byte)) return false;
    }
  }
  return true;
}

Label label_of(const grammar::Reading& reading, size_t mark) {
  return static_cast<Label>(reading.mark(mark).label);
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
  const bool is_open = has_reasoning && end == npos;
  return {encode_with_markers(style, reply), is_open, reply.empty() && !is_open};
}

bool has_text_after_call(const ChatStyle& style, const grammar::Grammar& grammar,
                         grammar::Rule rule, std::span<const TokenId> tokens) {
  grammar::Parser parser(grammar, rule);
  if (!replay(style, tokens, parser)) return false;
  parser.finish();
  const grammar::Reading reading = parser.settled();
  bool has_call = false;
  for (size_t i = 0; i < reading.mark_count(); ++i) {
    const Label label = label_of(reading, i);
    if (has_call && label == Label::text && !trim(reading.text_after(i)).empty()) return true;
    has_call = has_call || label == Label::call;
  }
  return false;
}

void break_line_before_open_call(const ChatStyle& style, const grammar::Grammar& grammar,
                                 grammar::Rule rule, std::vector<TokenId>& tokens) {
  grammar::Parser parser(grammar, rule);
  if (!replay(style, tokens, parser)) return;
  // The readings part where the settled text ends.
  const grammar::Reading reading = parser.settled();
  if (reading.mark_count() == 0 || label_of(reading, reading.mark_count() - 1) != Label::text)
    return;
  size_t offset = reading.text.size();
  auto token = tokens.begin();
  for (; token != tokens.end() && offset >= style.bytes(*token).size(); ++token)
    offset -= style.bytes(*token).size();
  if (token == tokens.end()) return;
  const std::vector<TokenId> broken =
      encode_with_markers(style, spell(style.tokenizer(), {&*token, 1}).insert(offset, "\n"));
  tokens.insert(tokens.erase(token), broken.begin(), broken.end());
}

}  // namespace tenon
