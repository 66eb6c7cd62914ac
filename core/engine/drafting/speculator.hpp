#pragma once

#include <memory>
#include <vector>

#include "core/engine/cache/cache_manager.hpp"
#include "core/engine/drafting/proposer.hpp"
#include "core/engine/scheduler/scheduled_batch.hpp"
#include "core/engine/scheduler/stats.hpp"

namespace tenon {

/// Speculative decoding: adds proposers' drafts to a step's spare rows, for the model to verify. A
/// row has the same bits however it is computed, so a draft only decides how many tokens a step
/// gives, and never which.
class Speculator {
 public:
  /// `draft_model` may be null.
  Speculator(const Model& model, Model* draft_model, CacheManager& cache, EngineStats& stats,
             const Log& log);

  /// Lengthens the chunks of the sequences that get a draft.
  void add_drafts(ScheduledBatch& batch);

  /// Once a sequence of the batch has consumed its outputs: rolls back its rejected tokens.
  void commit_or_roll_back(const ScheduledBatch& batch, size_t index);

  /// The sequence has been preempted, or is finished.
  void release(const Sequence& sequence);

 private:
  DraftBudget budget_for(const ScheduledBatch& batch) const;
  bool allocate_pages(Sequence& sequence, size_t draft_tokens);

  const Model& model_;
  CacheManager& cache_;
  EngineStats& stats_;
  std::vector<std::unique_ptr<Proposer>> proposers_;  ///< The cheapest first.

  // By the batch's sequence.
  std::vector<Draft> drafts_;
  std::vector<std::vector<TokenId>> verify_rows_;  ///< The last known token, and the draft.
};

}  // namespace tenon
