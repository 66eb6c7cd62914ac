#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/token.hpp"

namespace tenon {

/// Many short strings in one block. A vocabulary loads several times faster into this than into a
/// node for each token.
class StringList {
 public:
  void push_back(std::string_view text);

  std::string_view operator[](size_t index) const {
    return {bytes_.data() + offsets_[index], offsets_[index + 1] - offsets_[index]};
  }
  size_t size() const { return offsets_.size() - 1; }

  /// Starts to fetch where a string lies.
  void prefetch(size_t index) const { __builtin_prefetch(&offsets_[index]); }

 private:
  std::string bytes_;
  std::vector<uint32_t> offsets_{0};
};

/// Finds tokens by how they are written.
class Vocabulary {
 public:
  /// Takes at least one token. Of those with the same text the first is found, and no empty one.
  explicit Vocabulary(std::span<const std::string_view> tokens);

  std::optional<TokenId> find(std::string_view text) const;

  /// Finds each of `texts`, or gives -1. A lookup is three cache misses in a row, and those of a
  /// batch overlap.
  void find_all(std::span<const std::string_view> texts, std::span<TokenId> ids) const;

 private:
  struct Slot {
    uint32_t hash = 0;  ///< Spares most probes a look at the text.
    TokenId id = -1;
  };

  /// The first slot from `index` on that is free or has this hash.
  size_t skip_to(uint32_t hash, size_t index) const;
  /// The slot that holds `text`, or else the free one where it belongs.
  size_t probe(std::string_view text, uint32_t hash) const;

  const Slot& home(uint32_t hash) const { return slots_[hash & (slots_.size() - 1)]; }

  StringList texts_;
  std::vector<Slot> slots_;
};

/// Appends `bytes` as a byte-level vocabulary writes them.
void append_in_byte_alphabet(std::string& out, std::string_view bytes);

/// Appends the bytes that a byte-level token stands for. A token with characters from outside the
/// alphabet stands for itself.
void append_from_byte_alphabet(std::string& out, std::string_view token);

/// The byte that a token such as "<0x0A>" stands for.
std::optional<unsigned char> fallback_byte(std::string_view token);

}  // namespace tenon
