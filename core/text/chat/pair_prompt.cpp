#include "core/text/chat/pair_prompt.hpp"

#include <vector>

namespace tenon {

PromptText render_pair(const ChatTemplate& chat, const TextPair& pair) {
  std::vector<ChatMessage> messages;
  if (!pair.instruction.empty()) messages.push_back({"system", std::string(pair.instruction)});
  messages.push_back({"query", std::string(pair.query)});
  messages.push_back({"document", std::string(pair.document)});
  return chat.render({.messages_json = messages_to_json(messages), .add_generation_prompt = false});
}

PromptText fill_in_pair(std::string_view pattern, const TextPair& pair) {
  PromptText prompt;
  const auto fills = [&](std::string_view place, std::string_view text) {
    if (!pattern.starts_with(place)) return false;
    if (!text.empty())
      prompt.plain.push_back({prompt.text.size(), prompt.text.size() + text.size()});
    prompt.text += text;
    pattern.remove_prefix(place.size());
    return true;
  };
  while (!pattern.empty()) {
    if (fills("{query}", pair.query) || fills("{document}", pair.document)) continue;
    prompt.text += pattern.front();
    pattern.remove_prefix(1);
  }
  return prompt;
}

}  // namespace tenon
