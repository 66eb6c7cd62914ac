#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "core/engine/cache/cache_manager.hpp"
#include "core/engine/scheduler/scheduled_batch.hpp"
#include "core/engine/scheduler/sequence_group.hpp"
#include "core/engine/scheduler/stats.hpp"

namespace tenon {

/// Continuous batching with chunked prefill. It admits sequences (admission.cpp), orders them in
/// each step (row_turns.hpp, grammar_turns.hpp), and preempts when pages run out. Preemption is by
/// recomputation, which gives the same bits. It never runs the model.
class Scheduler {
 public:
  /// Told of each sequence that is preempted or finished. Must not throw.
  using OnRelease = std::function<void(const Sequence&)>;

  Scheduler(const Model& model, CacheManager& cache, EngineStats& stats, OnRelease on_release);

  /// False if there is no memory to list it now.
  bool add(const std::shared_ptr<Sequence>& sequence);

  /// Replaces `batch` by the next step's, which may be empty. `last_step` is how long the model
  /// took for the one before.
  void schedule(ScheduledBatch& batch, std::chrono::nanoseconds last_step);

  /// Takes out the sequences that are finished or cancelled, and releases their pages.
  SequenceList retire();

  void cancel_all();
  void preempt_all();

  bool idle() const { return groups_.empty(); }
  const std::vector<Sequence*>& running() const { return running_; }
  size_t waiting_count() const;

 private:
  /// Where a running sequence is listed.
  struct RunningRef {
    SequenceGroup* group;
    SequenceList::iterator entry;

    Sequence& sequence() const { return *entry->sequence; }
  };

  // admission.cpp
  void admit();
  bool wants_more(const SequenceGroup& group) const;
  bool waits_for_shared_prefix(Sequence& sequence);
  bool admit_next(SequenceGroup& group, bool is_first_in_line);
  std::vector<RunningRef> find_victims(const SequenceGroup& claimant, bool is_first_in_line);
  bool would_fit(const Sequence& sequence, std::span<const RunningRef> victims);

  void requeue(RunningRef running);
  void preempt(RunningRef running);
  void requeue_for_long_rope();
  void note_company();
  void allocate_pages(ScheduledSequence& entry);
  static void refuse_for_memory(ScheduledSequence& entry);
  void release(ScheduledSequence& entry);

  const Model& model_;
  CacheManager& cache_;
  EngineStats& stats_;
  OnRelease on_release_;
  std::list<SequenceGroup> groups_;  ///< In their order of arrival.
  std::vector<Sequence*> running_;   ///< Of all groups.
  uint32_t contentions_ = 0;         ///< Of the thread pool, as of the last step.
};

}  // namespace tenon
