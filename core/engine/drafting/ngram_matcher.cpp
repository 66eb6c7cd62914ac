#include "core/engine/drafting/ngram_matcher.hpp"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

constexpr size_t longest_match = 24;
constexpr size_t most_candidates = 16;
constexpr float learning_rate = 1.0F / 16;

}  // namespace

BigramIndex::BigramIndex(std::shared_ptr<const BigramIndex> base)
    : base_(std::move(base)), first_place_(base_ ? base_->size() + 1 : 1) {}

void BigramIndex::extend(std::span<const TokenId> tokens) {
  for (size_t place = size() + 1; place <= tokens.size(); ++place) {
    if (place < 2) {
      earlier_.push_back(0);
      continue;
    }
    const uint64_t pair =
        static_cast<uint64_t>(tokens[place - 2]) << 32 | static_cast<uint32_t>(tokens[place - 1]);
    earlier_.push_back(latest(pair));
    latest_[pair] = static_cast<uint32_t>(place);
  }
}

uint32_t BigramIndex::latest(uint64_t pair) const {
  if (const auto found = latest_.find(pair); found != latest_.end()) return found->second;
  return base_ ? base_->latest(pair) : 0;
}

uint32_t BigramIndex::earlier(size_t place) const {
  return place >= first_place_ ? earlier_[place - first_place_] : base_->earlier(place);
}

size_t NgramMatcher::class_of(size_t matched) {
  static constexpr std::array<size_t, classes - 1> longest{2, 3, 5, 9, 19};
  return std::ranges::lower_bound(longest, matched) - longest.begin();
}

void NgramMatcher::follow(std::span<const TokenId> tokens) {
  const size_t first = std::exchange(has_followed_, true) ? index_.size() + 1 : tokens.size();
  index_.extend(tokens);
  for (size_t size = first; size <= tokens.size(); ++size) {
    score(tokens.first(size));
    search(tokens.first(size));
  }
}

void NgramMatcher::score(std::span<const TokenId> tokens) {
  if (source_ == 0) return;
  const bool hit = tokens[source_] == tokens.back();
  float& rate = hit_rates_[class_of(matched_)];
  rate += learning_rate * ((hit ? 1.0F : 0.0F) - rate);
  source_ = hit ? source_ + 1 : 0;
  matched_ = hit ? matched_ + 1 : 0;
}

void NgramMatcher::search(std::span<const TokenId> tokens) {
  size_t place = index_.earlier(tokens.size());
  for (size_t tried = 0; place != 0 && tried < most_candidates && matched_ < longest_match;
       ++tried, place = index_.earlier(place)) {
    const std::span before = tokens.first(place).last(std::min(place, longest_match));
    const size_t matched =
        std::mismatch(before.rbegin(), before.rend(), tokens.rbegin()).first - before.rbegin();
    if (matched <= matched_) continue;
    source_ = place;
    matched_ = matched;
  }
}

std::vector<TokenId> NgramMatcher::guess(std::span<const TokenId> tokens, size_t most,
                                         float least) const {
  std::vector<TokenId> draft;
  for (float chance = 1; source_ != 0 && draft.size() < most;) {
    chance *= hit_rates_[class_of(matched_ + draft.size())];
    if (chance <= least) break;
    // A match that runs into the draft itself is a loop.
    const size_t at = source_ + draft.size();
    draft.push_back(at < tokens.size() ? tokens[at] : draft[at - tokens.size()]);
  }
  return draft;
}

}  // namespace tenon
