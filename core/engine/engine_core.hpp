#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "core/engine/drafting/speculator.hpp"
#include "core/engine/scheduler/scheduler.hpp"
#include "core/engine/scheduler/stats.hpp"

namespace tenon {

/// The step loop: schedule a batch, add drafts, run the model, and hand its outputs to each
/// sequence's tasks. One thread at a time may use it.
class EngineCore {
 public:
  explicit EngineCore(Model& model, Model* draft = nullptr, Log log = {},
                      EncoderQueue* encoder = nullptr);

  /// False if an allocation failed. The caller tries again later.
  bool add(const std::shared_ptr<Sequence>& sequence);
  bool idle() const { return scheduler_.idle(); }

  /// Runs one step. A failure goes to the requests that it concerns.
  void step();

  /// Finishes every sequence as `cancelled`.
  void cancel_all();

  /// Preempts every sequence and empties the cache, if the model has borrowed memory for it.
  void give_back_spare_cache();

  /// Any thread may ask. By the time that a request is told of its end, these count it as gone.
  EngineStats stats() const;

 private:
  void schedule();
  void hold_back_for_images(std::list<SequenceGroup>& groups);
  void run_batch();
  void consume(size_t index, const Outputs& outputs, Constraint::Deadline mask_deadline);
  void retire();
  void publish_stats();

  Model& model_;
  EncoderQueue* encoder_;
  bool awaits_images_ = false;  ///< Some sequence does, in this step.
  Log log_;
  EngineStats stats_;
  CacheManager cache_;
  Speculator speculator_;
  Scheduler scheduler_;
  ScheduledBatch batch_;
  std::chrono::nanoseconds last_step_time_{};
  std::chrono::nanoseconds spare_mask_time_{};  ///< Of this step. Verifying drafts may use it.
  uint32_t pool_contentions_ =
      0;  ///< How often models have met at the threads, as of the last step.

  mutable std::mutex stats_mutex_;
  EngineStats published_stats_;
};

}  // namespace tenon
