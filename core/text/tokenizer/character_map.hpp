#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// SentencePiece's `precompiled_charsmap`. It has the size of a double-array trie, that trie, and
/// then the strings that its leaves point to, each ending in a zero byte.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view charsmap);

  /// What replaces the shortest start of `text` that the map has.
  std::optional<std::string_view> find(std::string_view text) const;

 private:
  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace tenon
