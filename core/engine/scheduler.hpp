#pragma once

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "core/engine/model.hpp"
#include "core/engine/page_cache.hpp"
#include "core/engine/sequence.hpp"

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

/// Decides which rows each step computes: one for each reply that is under way, then chunks of
/// prompts. Sequences start in their order of arrival. When pages run out, the newest gives up its
/// own and is computed again later, with the same bits. One thread at a time may use it.
class Scheduler {
 public:
  explicit Scheduler(Model& model, Model* draft = nullptr, Log log = {});

  void add(std::shared_ptr<Sequence> sequence);
  bool idle() const { return waiting_.empty() && running_.empty(); }

  /// Runs one step. A failure goes to the requests that it concerns.
  void step();

  /// Finishes every sequence as `cancelled`.
  void cancel_all();

  /// Any thread may ask. By the time that a request is told of its end, these count it as gone.
  EngineStats stats() const;

 private:
  void retire();
  void requeue_for_long_rope();
  void admit();
  bool joins_later(const Sequence& sequence);
  bool windows_have_room(const Sequence& sequence) const;
  void start(Sequence& sequence);
  void schedule();
  bool make_room(Sequence& keeper, uint32_t rows);
  void speculate();
  void draft(const std::vector<Drafter::Order>& orders);
  bool find_trial_pages(Sequence& sequence);
  void settle_draft(Sequence& sequence, const Chunk& chunk);
  void release(Sequence& sequence);
  void deliver(std::span<float> logits);
  void publish_stats();

  Model& model_;
  PageCache pages_;
  std::optional<Drafter> drafter_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;  ///< In the order that they were admitted.
  std::vector<Sequence*> stepping_;                 ///< Those of them that have a chunk.
  std::vector<Chunk> chunks_;
  std::vector<float> spare_logits_;
  EngineStats stats_;

  mutable std::mutex stats_mutex_;
  EngineStats published_stats_;
  Log log_;
};

}  // namespace tenon
