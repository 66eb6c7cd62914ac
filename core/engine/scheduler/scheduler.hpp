#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "core/engine/cache/cache_manager.hpp"
#include "core/engine/scheduler/scheduled_batch.hpp"
#include "core/engine/scheduler/sequence_group.hpp"
#include "core/engine/scheduler/stats.hpp"

namespace tenon {

/// Continuous batching with chunked prefill. It admits sequences (admission.cpp), orders them and
/// shares the step's token budget among them (row_assignment.hpp), and preempts when pages run out.
/// Preemption is by recomputation, which gives the same bits. It never runs the model.
class Scheduler {
 public:
  /// Told of each sequence that is preempted or finished. Must not throw.
  using OnRelease = std::function<void(const Sequence&)>;

  Scheduler(const Model& model, CacheManager& cache, EngineStats& stats, OnRelease on_release);

  /// False if an allocation failed. The caller tries again later.
  bool add(const std::shared_ptr<Sequence>& sequence);

  /// Begins a step: admits waiting sequences, and lists the running ones in their groups' `ready`.
  /// The caller may take some off those lists. `is_contended`: another model wants the threads.
  std::list<SequenceGroup>& begin_step(bool is_contended);

  /// Fills the empty `batch` from the ready sequences, and allocates their pages.
  void schedule(ScheduledBatch& batch);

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
  void requeue_stale();
  void allocate_pages(ScheduledSequence& entry);
  void release(ScheduledSequence& entry);

  const Model& model_;
  CacheManager& cache_;
  EngineStats& stats_;
  OnRelease on_release_;
  std::list<SequenceGroup> groups_;  ///< In their order of arrival.
  std::vector<Sequence*> running_;   ///< Of all groups.
};

}  // namespace tenon
