// The prompt with which a language model judges a document for a query, as Qwen3-Reranker does.
#pragma once

#include <string_view>

#include "core/text/chat/chat_template.hpp"

namespace tenon {

struct TextPair {
  std::string_view query;
  std::string_view document;
  std::string_view instruction;  ///< May be empty.
};

/// As a chat of the roles `system`, `query` and `document`, which is the convention of
/// sentence-transformers.
PromptText render_pair(const ChatTemplate& chat, const TextPair& pair);

/// In place of `{query}` and `{document}`, which is the convention of llama.cpp.
PromptText fill_in_pair(std::string_view pattern, const TextPair& pair);

}  // namespace tenon
