#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/requests/sequence.hpp"

namespace tenon {

class Proposer;

/// The tokens that are guessed to follow one sequence in this step.
struct Draft {
  const Sequence* sequence = nullptr;
  uint32_t limit = 0;  ///< The most tokens. It is 0 in prefill, which a proposer may still follow.
  std::vector<TokenId> tokens;
  Proposer* proposer = nullptr;  ///< Whose tokens they are.
};

/// What a step has left for drafts.
struct DraftBudget {
  uint32_t rows = 0;
  float least_chance = 0;  ///< A token that is less likely to be accepted costs more than it saves.

  /// The most tokens that could replace those of the draft.
  uint32_t room_for(const Draft& draft) const {
    return std::min(draft.limit, rows + static_cast<uint32_t>(draft.tokens.size()));
  }
};

/// A source of draft tokens for speculative decoding: prompt lookup, or a draft model.
class Proposer {
 public:
  virtual ~Proposer() = default;

  /// Fills the drafts that it can, or replaces an earlier proposer's if it expects to do better,
  /// and takes their rows from the budget. No reply depends on a draft, so it must not throw.
  virtual void propose(std::span<Draft> drafts, DraftBudget& budget) = 0;

  /// The model has verified one of its drafts, and accepted the first tokens.
  virtual void on_verified(const Draft& /*draft*/, size_t /*accepted*/) {}

  /// The sequence has been preempted, or is finished. Must not throw.
  virtual void release(const Sequence& sequence) = 0;
};

}  // namespace tenon
