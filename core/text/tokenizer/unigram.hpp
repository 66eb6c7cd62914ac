#pragma once

#include <string_view>
#include <vector>

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "core/text/tokenizer/vocabulary.hpp"

namespace tenon {

/// SentencePiece's Unigram model: a word is split into the pieces whose log probabilities have the
/// largest sum, by the Viterbi algorithm. Of equal splits, the one with the longer last piece wins.
class Unigram {
 public:
  /// `control` has a flag for each token.
  Unigram(const TokenizerSpec& spec, std::vector<bool> control);

  /// Appends the tokens of `word`, which is valid UTF-8. A run of characters that no piece covers
  /// becomes one unknown token.
  void encode(std::string_view word, std::vector<TokenId>& ids) const;

 private:
  Vocabulary vocabulary_;
  std::vector<double> log_probabilities_;
  std::vector<bool> control_;
  TokenId unknown_;
  double unknown_score_ = 0;
  size_t longest_piece_ = 0;  ///< In bytes.
};

}  // namespace tenon
