#include "core/engine/scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/scheduler/row_assignment.hpp"

namespace tenon {

Scheduler::Scheduler(const Model& model, CacheManager& cache, EngineStats& stats,
                     OnRelease on_release)
    : model_(model), cache_(cache), stats_(stats), on_release_(std::move(on_release)) {
  running_.reserve(model.options().max_sequences);
}

bool Scheduler::add(const std::shared_ptr<Sequence>& sequence) try {
  const uint64_t job = sequence->job();
  auto group = job == 0 ? groups_.end() : std::ranges::find(groups_, job, &SequenceGroup::job);
  if (group == groups_.end()) group = groups_.insert(group, {.job = job});
  group->waiting.push_back({sequence});
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

size_t Scheduler::waiting_count() const {
  size_t count = 0;
  for (const SequenceGroup& group : groups_) count += group.waiting.size();
  return count;
}

std::list<SequenceGroup>& Scheduler::begin_step(bool is_contended) {
  requeue_stale();
  admit();
  for (SequenceGroup& group : groups_) {
    group.was_contended |= is_contended || groups_.size() > 1;
    list_ready(group);
  }
  return groups_;
}

void Scheduler::schedule(ScheduledBatch& batch) {
  assign_rows(groups_, model_);
  for (const SequenceGroup& group : groups_) {
    for (ScheduledSequence* entry : group.ready) allocate_pages(*entry);
  }
  for (SequenceGroup& group : groups_) {
    for (ScheduledSequence& entry : group.running) {
      if (entry.rows == 0) continue;
      entry.last_step = stats_.steps;
      batch.sequences.push_back(entry.sequence.get());
      batch.chunks.push_back(entry.sequence->next_chunk(entry.rows));
    }
  }
}

/// Finds pages for a sequence's rows, preempting until there are enough. The victim is the newest
/// sequence of the job that has the most, so the oldest job's first sequence is never preempted.
void Scheduler::allocate_pages(ScheduledSequence& entry) {
  Sequence& sequence = *entry.sequence;
  PageTable& table = sequence.page_table();
  while (entry.rows > 0 && !(cache_.allocate(table, sequence.tokens().size()) &&
                             cache_.allocate_for_step(table, sequence.computed(),
                                                      sequence.computed() + entry.rows))) {
    if (running_.size() == 1) {
      entry.rows = 0;
      return sequence.fail_for_memory();
    }
    SequenceGroup& largest = *std::max_element(
        groups_.rbegin(), groups_.rend(),
        [](const auto& a, const auto& b) { return a.running.size() < b.running.size(); });
    preempt({&largest, std::prev(largest.running.end())});
  }
}

void Scheduler::requeue_stale() {
  for (SequenceGroup& group : groups_) {
    for (auto next = group.running.begin(); next != group.running.end();) {
      const RunningRef running{&group, next++};
      if (!running.sequence().has_stale_pages()) continue;
      requeue(running);
      running.sequence().renew_cache_key();
      group.retry_at = 0;
    }
  }
}

/// The sequence is recomputed when it is admitted again, from whatever the prefix cache then has.
void Scheduler::requeue(RunningRef running) {
  auto& [group, entry] = running;
  release(*entry);
  std::erase(running_, entry->sequence.get());
  group->waiting.splice(group->waiting.begin(), group->running, entry);
}

void Scheduler::preempt(RunningRef running) {
  requeue(running);
  ++stats_.preemptions;
}

void Scheduler::preempt_all() {
  for (SequenceGroup& group : groups_) {
    while (!group.running.empty()) preempt({&group, std::prev(group.running.end())});
    group.retry_at = 0;
  }
}

void Scheduler::cancel_all() {
  for (const SequenceGroup& group : groups_) {
    for (const ScheduledSequence& entry : group.running) entry.sequence->cancel();
    for (const ScheduledSequence& entry : group.waiting) entry.sequence->cancel();
  }
}

SequenceList Scheduler::retire() {
  SequenceList finished;
  const auto collect = [&](SequenceList& list) {
    for (auto next = list.begin(); next != list.end();) {
      const auto entry = next++;
      Sequence& sequence = *entry->sequence;
      if (!sequence.is_finished() && sequence.is_cancelled()) {
        sequence.finish(FinishReason::cancelled);
      }
      if (!sequence.is_finished()) continue;
      release(*entry);
      finished.splice(finished.end(), list, entry);
    }
  };
  for (SequenceGroup& group : groups_) {
    collect(group.running);
    collect(group.waiting);
  }
  std::erase_if(running_, std::mem_fn(&Sequence::is_finished));
  groups_.remove_if(
      [](const auto& group) { return group.running.empty() && group.waiting.empty(); });
  if (!finished.empty()) {
    for (SequenceGroup& group : groups_) group.retry_at = 0;
  }
  return finished;
}

void Scheduler::release(ScheduledSequence& entry) {
  cache_.release(entry.sequence->page_table());
  on_release_(*entry.sequence);
  entry.rows = 0;
}

}  // namespace tenon
