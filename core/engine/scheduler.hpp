#pragma once

#include <array>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/engine/model.hpp"
#include "core/engine/page_cache.hpp"
#include "core/engine/sequence_group.hpp"

namespace tenon {

struct EngineStats {
  uint32_t waiting = 0;
  uint32_t running = 0;
  std::array<PageCounts, max_page_groups> pages{};

  uint64_t prompt_tokens = 0;  ///< Of the requests that have started.
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;  ///< Of those.
  uint64_t preemptions = 0;
  uint64_t steps = 0;
};

/// Continuous batching with chunked prefill. Jobs take turns at admission (admission.cpp) and in
/// each step (turns.hpp). When pages run out, a sequence is preempted, and recomputed later with
/// the same bits. One thread at a time may use it.
class Scheduler {
 public:
  explicit Scheduler(Model& model, Model* draft = nullptr, Log log = {});

  /// False if there is no memory to list it now.
  bool add(const std::shared_ptr<Sequence>& sequence);
  bool idle() const { return groups_.empty(); }

  /// Runs one step. A failure goes to the requests that it concerns.
  void step();

  /// Finishes every sequence as `cancelled`.
  void cancel_all();

  /// Preempts every sequence and empties the cache, if the model has borrowed memory for it.
  void give_back_spare_cache();

  /// Any thread may ask. By the time that a request is told of its end, these count it as gone.
  EngineStats stats() const;

 private:
  /// A running sequence, and where it is listed.
  struct Seat {
    SequenceGroup* group;
    SequenceList::iterator place;
  };

  // admission.cpp
  void admit();
  bool wants_more(const SequenceGroup& group) const;
  bool waits_for_leader(Sequence& sequence);
  bool admit_next(SequenceGroup& group, bool is_first_in_line);
  std::vector<Seat> find_victims(const SequenceGroup& claimant, bool is_first_in_line);
  bool would_fit(const Sequence& sequence, std::span<const Seat> victims);
  void start(Sequence& sequence);

  // speculation.cpp
  void speculate();
  void index_prompt(Sequence& sequence);
  void draft(const std::vector<Drafter::Order>& orders);
  bool find_trial_pages(Sequence& sequence);
  void settle_draft(Sequence& sequence, const Chunk& chunk);

  void retire();
  void requeue(Seat seat);
  void preempt(Seat seat);
  void requeue_for_long_rope();
  void note_company();
  void schedule();
  void allocate_pages(Sequence& sequence);
  void refuse_for_memory(Sequence& sequence);
  void release(Sequence& sequence);
  void deliver(std::span<float> logits);
  void publish_stats();

  Model& model_;
  PageCache pages_;
  std::optional<Drafter> drafter_;
  std::list<SequenceGroup> groups_;  ///< In their order of arrival.
  std::vector<Sequence*> running_;   ///< Of all groups.
  std::vector<Sequence*> stepping_;  ///< Those of them that have a chunk.
  std::vector<Chunk> chunks_;
  std::vector<float> spare_logits_;
  std::chrono::nanoseconds last_step_time_{};
  uint32_t contentions_ = 0;  ///< Of the thread pool, as of the last step.
  EngineStats stats_;

  mutable std::mutex stats_mutex_;
  EngineStats published_stats_;
  Log log_;
};

}  // namespace tenon
