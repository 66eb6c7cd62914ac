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

/// A two-level combining-tree barrier. Increments of one counter serialize, at a cache miss each,
/// so threads arrive in small groups within a NUMA node, and only the last of each group increments
/// the root.
class Barrier {
 public:
  /// `numa_nodes` has the node of each thread, in ascending order.
  Barrier(std::span<const uint32_t> numa_nodes, bool spin);

  void arrive_and_wait(uint32_t member);

 private:
  /// Against false sharing. It is two cache lines, since processors fetch them in pairs.
  static constexpr size_t padded_size = 128;

  struct alignas(padded_size) Group {
    std::atomic<uint32_t> arrived{0};
    uint32_t size = 0;

    bool is_last_to_arrive();
  };

  Group team_;
  alignas(padded_size) std::atomic<uint32_t> passed_{0};
  std::vector<uint32_t> group_of_;
  std::vector<Group> groups_;
  std::chrono::milliseconds awake_;
};

}  // namespace tenon
