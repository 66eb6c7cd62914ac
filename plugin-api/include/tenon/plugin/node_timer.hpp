#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <tenon/plugin/schedule.hpp>

namespace tenon::plugin {

/// Times the nodes of a plan without adding a barrier. The time from one barrier to the next is
/// divided among the nodes between them, in proportion to what the threads spent inside each.
class NodeTimer {
 public:
  NodeTimer(std::span<uint64_t> totals, const tenon_host& host)
      : totals_(totals),
        phase_ends_(totals.size()),
        inside_(host.thread_count, std::vector<int64_t>(totals.size())) {}

  void start_run() { start_ = now(); }
  void start_node(uint32_t member, size_t node) { inside_[member][node] = -now(); }
  void end_node(uint32_t member, size_t node) { inside_[member][node] += now(); }
  void end_phase(size_t phase) { phase_ends_[phase] = now(); }

  /// Adds the run to the totals.
  void end_run(std::span<const Phase> phases) {
    if (!phases.empty()) end_phase(phases.size() - 1);
    for (size_t index = 0; index < phases.size(); ++index) {
      divide(phase_ends_[index] - (index == 0 ? start_ : phase_ends_[index - 1]), phases[index]);
    }
    for (std::vector<int64_t>& times : inside_) std::ranges::fill(times, 0);
  }

 private:
  static int64_t now() {
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(time).count();
  }

  double time_inside(size_t node) const {
    double sum = 0;
    for (const std::vector<int64_t>& times : inside_) sum += static_cast<double>(times[node]);
    return sum;
  }

  void divide(int64_t nanoseconds, Phase phase) {
    double all = 0;
    for (size_t node = phase.begin; node < phase.end; ++node) all += time_inside(node);
    if (all == 0) return;
    const double scale = static_cast<double>(nanoseconds) / all;
    for (size_t node = phase.begin; node < phase.end; ++node) {
      totals_[node] += static_cast<uint64_t>(scale * time_inside(node));
    }
  }

  std::span<uint64_t> totals_;
  int64_t start_ = 0;
  std::vector<int64_t> phase_ends_;
  std::vector<std::vector<int64_t>> inside_;  ///< By member, then by node.
};

}  // namespace tenon::plugin
