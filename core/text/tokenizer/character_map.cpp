#include "core/text/tokenizer/character_map.hpp"

#include <cstring>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"

namespace tenon {
namespace {

/// Unicode's longest compatibility decomposition has 33 bytes.
constexpr size_t max_replacement_bytes = 64;

/// A unit of the trie is a node, or with its top bit set, a leaf that holds an offset among the
/// replacements. A node's child for a byte lies at its own index, xor its offset, xor that byte.
struct TrieUnit {
  static constexpr uint32_t leaf_bit = 1U << 31;

  bool is_node_for(unsigned char byte) const { return (bits & (leaf_bit | 0xff)) == byte; }
  bool ends_a_text() const { return (bits & 0x100) != 0; }
  uint32_t offset() const { return (bits & 0x200) != 0 ? bits >> 10 << 8 : bits >> 10; }
  uint32_t value() const { return bits & ~leaf_bit; }

  uint32_t bits;
};

[[noreturn]] void reject_character_map(std::string_view fault) {
  fail(ErrorKind::invalid_file, "the tokenizer's precompiled_charsmap {}", fault);
}

}  // namespace

CharacterMap::CharacterMap(std::string_view charsmap) {
  uint32_t trie_bytes = 0;
  charsmap.remove_prefix(charsmap.copy(reinterpret_cast<char*>(&trie_bytes), sizeof trie_bytes));
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 || trie_bytes > charsmap.size()) {
    reject_character_map("does not hold a whole trie");
  }
  units_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(units_.data(), charsmap.data(), trie_bytes);
  replacements_ = charsmap.substr(trie_bytes);
  if (!utf8::is_valid(replacements_)) reject_character_map("holds text that is not UTF-8");
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  uint32_t children = TrieUnit{units_[0]}.offset();
  for (const unsigned char byte : text) {
    const uint32_t index = children ^ byte;
    if (byte == 0 || index >= units_.size()) break;
    const TrieUnit node{units_[index]};
    if (!node.is_node_for(byte)) break;
    children = index ^ node.offset();
    if (!node.ends_a_text()) continue;

    const size_t start = children < units_.size() ? TrieUnit{units_[children]}.value() : SIZE_MAX;
    if (start >= replacements_.size() || utf8::is_continuation(replacements_[start])) {
      reject_character_map("has a leaf that points to no text");
    }
    const auto rest = std::string_view(replacements_).substr(start, max_replacement_bytes + 1);
    if (rest.find('\0') == std::string_view::npos) reject_character_map("has a text with no end");
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

}  // namespace tenon
