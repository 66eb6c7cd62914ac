#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "core/text/tokenizer/vocabulary.hpp"

namespace tenon {

/// Byte-pair encoding of one word: it starts from single characters and keeps merging the best pair
/// of neighbours, the leftmost among equals. Takes O(n log n) time, and never merges its way to a
/// control token.
class Bpe {
  static constexpr int32_t none = -1;

  /// A node of the word's linked list. One that was merged into its left neighbour has no size.
  struct Symbol {
    TokenId id;
    uint32_t begin;
    uint32_t size;
    int32_t previous;
    int32_t next;
  };

  struct Candidate {
    float cost;
    int32_t left;
    uint32_t size;  ///< Of both symbols. If theirs differs by now, one of them has merged since.
    TokenId merged;
  };

 public:
  /// Buffers that one thread reuses from word to word.
  struct Scratch {
    std::string spelling;
    std::vector<Symbol> symbols;
    std::vector<Candidate> queue;
  };

  /// `control` has a flag for each token.
  Bpe(const TokenizerSpec& spec, std::vector<bool> control);

  /// Appends the tokens of `word`, which is valid UTF-8.
  void encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& ids) const;

 private:
  struct Rule {
    TokenId left = none;
    TokenId right = none;
    TokenId merged = none;
    uint32_t rank = 0;
  };

  void index_rules(std::span<const TokenizerSpec::Merge> merges);
  void add_rules(std::span<const TokenizerSpec::Merge> merges, uint32_t rank);
  size_t rule_home(TokenId left, TokenId right) const;
  size_t rule_slot(TokenId left, TokenId right) const;
  TokenId find(std::string_view text) const;

  void split_characters(std::string_view word, std::vector<Symbol>& symbols) const;
  void spell_unknown(std::string_view character, bool after_unknown, const auto& emit) const;
  std::optional<Candidate> candidate(std::string_view word, std::span<const Symbol> symbols,
                                     int32_t left) const;
  void merge(std::string_view word, Scratch& scratch) const;

  Vocabulary vocabulary_;
  std::vector<bool> reserved_;  ///< Control and byte tokens, which their own text does not spell.
  std::vector<Rule> rules_;     ///< An open-addressed table.
  std::vector<float> scores_;
  std::array<TokenId, 256> byte_tokens_{};
  TokenId unknown_;
  bool byte_level_;
  bool ignore_merges_;
  bool fuse_unknown_;
};

}  // namespace tenon
