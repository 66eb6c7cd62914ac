#include "core/text/chat/open_reasoning.hpp"

#include <algorithm>

#include "core/support/text.hpp"

namespace tenon::chat {

std::optional<std::string> open_reasoning_of(const Message& message, const ReasoningTags& tags) {
  if (tags.open.empty()) return std::nullopt;
  if (!message.reasoning.value_or("").empty())
    return message.has_content() ? std::nullopt : message.reasoning;

  std::string text;
  for (const Part& part : message.parts) {
    if (part.kind != Part::Kind::text) return std::nullopt;
    text += part.text;
  }
  const std::string_view opener = trim(tags.open);
  if (!trim(text).starts_with(opener) || contains(text, tags.close)) return std::nullopt;
  const size_t start = text.find_first_not_of('\n', text.find(opener) + opener.size());
  return text.substr(std::min(start, text.size()));
}

void append_open_reasoning(PromptText& prompt, std::string_view reasoning,
                           const ReasoningTags& tags) {
  const std::string_view text = prompt.text;
  const size_t after_messages = prompt.plain.empty() ? 0 : prompt.plain.back().end;
  if (!trim(text.substr(after_messages)).ends_with(trim(tags.open))) prompt.text += tags.open;
  if (reasoning.empty()) return;
  prompt.plain.push_back({prompt.text.size(), prompt.text.size() + reasoning.size()});
  prompt.text += reasoning;
}

void close_reasoning_before_text(PromptText& prompt, const ReasoningTags& tags) {
  if (tags.open.empty() || prompt.plain.empty()) return;
  PromptText::Range& last = prompt.plain.back();
  const size_t after_others = prompt.plain.size() > 1 ? prompt.plain.end()[-2].end : 0;
  const std::string_view text = prompt.text;
  if (!trim(text.substr(after_others, last.begin - after_others)).ends_with(trim(tags.open)) ||
      contains(text.substr(last.begin), tags.close)) {
    return;
  }
  prompt.text.insert(last.begin, tags.close);
  last = {last.begin + tags.close.size(), last.end + tags.close.size()};
}

}  // namespace tenon::chat
