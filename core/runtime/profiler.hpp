#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/graph/costs.hpp"
#include "core/runtime/executor.hpp"

namespace tenon {

/// Where the time of some steps went.
struct Profile {
  /// The nodes of one op on one device. Products are also told apart by role and encodings.
  struct Line {
    std::string op;  ///< Or "segment", for all the nodes on a device that cannot time each.
    std::string role;
    std::string encodings;
    std::string device;
    bool on_host = false;  ///< Whether the device computes on the host's memory.
    uint64_t nanoseconds = 0;
    uint64_t bytes = 0;
    uint64_t int8_multiply_adds = 0;
    uint64_t f32_multiply_adds = 0;  ///< With those of the 16-bit classes.
  };

  uint64_t steps = 0;
  uint64_t rows = 0;
  uint64_t nanoseconds = 0;  ///< From the start to the end of the last step.
  std::vector<Line> lines;   ///< The slowest first.

  /// How often each expert was chosen, in the layers whose choices are kept.
  ExpertCounts experts;
};

/// A tap that keeps every router's choice of experts, so that a profile counts them on any device.
void keep_expert_choices(Graph& graph);

/// Adds up the time and the work of an executor's nodes. Until it is started, it costs a step
/// nothing but the test of a flag.
class Profiler {
 public:
  explicit Profiler(const Executor& executor) : executor_(executor) {}

  /// Any thread may call these two. stop() fails unless it was started.
  void start();
  Profile stop();

  /// For the executor, in each step. A step is timed if a profile has been started. Switching the
  /// timing of the plans needs all of them idle.
  bool must_switch() const { return is_wanted_.load(std::memory_order_relaxed) != is_timing_; }
  void switch_timing(std::span<const Owned<tenon_plan>> plans);
  bool is_timing() const { return is_timing_; }
  void begin_step();
  void end_segment(size_t segment);
  void end_step(StageId stage, const tenon_step& step);

  /// For the executor, when it has compiled new plans, which time nothing yet.
  void forget_plans() { is_timing_ = false; }

 private:
  using Clock = std::chrono::steady_clock;

  struct NodeTotal {
    uint64_t nanoseconds = 0;
    Work work;
  };

  std::span<const float> choices_of(const Node& node) const;
  void count_choices(const Node& route, const tenon_step& step);
  Profile::Line blank_line(size_t index, bool is_timed) const;

  const Executor& executor_;
  std::atomic<bool> is_wanted_ = false;

  // Of the executor's thread.
  bool is_timing_ = false;
  Clock::time_point segment_start_;
  std::vector<uint64_t> step_times_;  ///< By node.
  std::vector<uint64_t> page_bytes_;  ///< By node.

  std::mutex mutex_;
  std::vector<bool> times_nodes_;  ///< By segment.
  Clock::time_point counted_until_;
  Profile profile_;
  std::vector<NodeTotal> totals_;
};

}  // namespace tenon
