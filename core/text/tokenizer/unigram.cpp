#include "core/text/tokenizer/unigram.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"

namespace tenon {
namespace {

/// Each byte of a text costs up to this many lookups.
constexpr size_t max_piece_bytes = 256;

/// How much less likely than any piece an unknown character is, as SentencePiece defines it.
constexpr double unknown_penalty = 10;

/// The last piece of the best split of a word's first bytes.
struct BestSplit {
  double score = -std::numeric_limits<double>::infinity();
  TokenId id = 0;
  uint32_t bytes = 0;
};

}  // namespace

Unigram::Unigram(const TokenizerSpec& spec, std::vector<bool> control)
    : vocabulary_(spec.vocabulary),
      log_probabilities_(spec.log_probabilities),
      control_(std::move(control)),
      unknown_(spec.unknown.value_or(-1)) {
  if (!spec.unknown) fail(ErrorKind::invalid_file, "the vocabulary lacks its unknown token");
  if (log_probabilities_.size() != spec.vocabulary.size()) {
    fail(ErrorKind::invalid_file, "there are {} tokens but {} scores", spec.vocabulary.size(),
         log_probabilities_.size());
  }
  for (size_t id = 0; id < spec.vocabulary.size(); ++id) {
    if (spec.vocabulary[id].empty()) continue;
    if (!(std::abs(log_probabilities_[id]) <= std::numeric_limits<float>::max())) {
      fail(ErrorKind::invalid_file, "token {} has the score {}", id, log_probabilities_[id]);
    }
    unknown_score_ = std::min(unknown_score_, log_probabilities_[id] - unknown_penalty);
    if (!control_[id]) longest_piece_ = std::max(longest_piece_, spec.vocabulary[id].size());
  }
  if (longest_piece_ > max_piece_bytes) {
    fail(ErrorKind::unsupported, "a token has {} bytes, and the limit for a Unigram model is {}",
         longest_piece_, max_piece_bytes);
  }
}

void Unigram::encode(std::string_view word, std::vector<TokenId>& ids) const {
  std::vector<BestSplit> best(word.size() + 1);  // By the bytes that it covers.
  best[0].score = 0;
  for (size_t begin = 0; begin < word.size(); begin += utf8::character_size(word[begin])) {
    const auto offer = [&](size_t bytes, TokenId id, double score) {
      BestSplit& split = best[begin + bytes];
      score += best[begin].score;
      if (score > split.score) split = {score, id, static_cast<uint32_t>(bytes)};
    };
    const std::string_view rest = word.substr(begin);
    const size_t first = utf8::character_size(rest[0]);
    for (size_t bytes = first;; bytes += utf8::character_size(rest[bytes])) {
      const std::optional<TokenId> id = vocabulary_.find(rest.substr(0, bytes));
      if (id && !control_[*id]) {
        offer(bytes, *id, log_probabilities_[*id]);
      } else if (bytes == first) {
        offer(bytes, unknown_, unknown_score_);
      }
      if (bytes >= std::min(rest.size(), longest_piece_)) break;
    }
  }

  const auto before = std::ssize(ids);
  for (size_t end = word.size(); end > 0; end -= best[end].bytes) {
    const bool repeats = best[end].id == unknown_ && end < word.size() && ids.back() == unknown_;
    if (!repeats) ids.push_back(best[end].id);
  }
  std::reverse(ids.begin() + before, ids.end());
}

}  // namespace tenon
