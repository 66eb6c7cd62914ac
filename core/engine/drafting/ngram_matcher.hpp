#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/support/token.hpp"

namespace tenon {

/// Where each pair of tokens has occurred. A place is the position after a pair, and so never 0.
class BigramIndex {
 public:
  /// Goes on from `base`, if there is one, without changing it.
  explicit BigramIndex(std::shared_ptr<const BigramIndex> base = nullptr);

  /// Takes in the tokens that are new.
  void extend(std::span<const TokenId> tokens);

  size_t size() const { return first_place_ + earlier_.size() - 1; }

  /// The place before `place` that has the same pair; 0 for none.
  uint32_t earlier(size_t place) const;

 private:
  uint32_t latest(uint64_t pair) const;

  std::shared_ptr<const BigramIndex> base_;
  size_t first_place_;
  std::unordered_map<uint64_t, uint32_t> latest_;
  std::vector<uint32_t> earlier_;
};

/// Finds the longest earlier n-gram that equals a sequence's end, and guesses that the same tokens
/// follow. It scores its guess at every token, drafted or not, and so learns for free how far to
/// trust a match of each length.
class NgramMatcher {
 public:
  /// `prompt` indexes the first tokens that it will follow. Replies to one prompt share that.
  explicit NgramMatcher(std::shared_ptr<const BigramIndex> prompt = nullptr)
      : index_(std::move(prompt)) {}

  /// Takes in the tokens that are new since the last call. The first call's teach it nothing.
  void follow(std::span<const TokenId> tokens);

  /// Up to `most` tokens, for as long as the chance that all of them are right is above `least`.
  /// `tokens` are those that it has followed.
  std::vector<TokenId> guess(std::span<const TokenId> tokens, size_t most, float least) const;

 private:
  static constexpr size_t classes = 6;
  static size_t class_of(size_t matched);

  void score(std::span<const TokenId> tokens);
  void search(std::span<const TokenId> tokens);

  BigramIndex index_;
  bool has_followed_ = false;
  size_t source_ = 0;   ///< The place of the token that it expects next, if any,
  size_t matched_ = 0;  ///< and how many tokens before that match the latest ones.
  std::array<float, classes> hit_rates_{0.2F, 0.35F, 0.5F, 0.7F, 0.85F, 0.95F};
};

}  // namespace tenon
