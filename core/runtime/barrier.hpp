#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon {

/// Returns once `counter` is no longer `old`. It spins and then yields, and sleeps after `awake`.
void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t old,
                     std::chrono::milliseconds awake);

/// Arrivals at one counter take turns, at the price of a cache miss each. So members arrive in
/// small groups within a NUMA node, and only the last of each group goes on to the team's counter.
class Barrier {
 public:
  /// `numa_nodes` has each member's, in ascending order.
  Barrier(std::span<const uint32_t> numa_nodes, bool spin);

  void arrive_and_wait(uint32_t member);

  uint32_t times_passed() const { return passed_; }

 private:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t apart = 128;

  struct alignas(apart) Group {
    std::atomic<uint32_t> arrived{0};
    uint32_t size = 0;

    bool is_last_to_arrive();
  };

  Group team_;
  alignas(apart) std::atomic<uint32_t> passed_{0};
  std::vector<uint32_t> group_of_;
  std::vector<Group> groups_;
  std::chrono::milliseconds awake_;
};

}  // namespace tenon
