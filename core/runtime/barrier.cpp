#include "core/runtime/barrier.hpp"

#include <chrono>
#include <thread>

namespace tenon {
namespace {

constexpr uint32_t group_size = 8;

/// How long to spin before yielding: longer than the usual skew between threads at a barrier.
constexpr std::chrono::microseconds spin_time{300};

/// How long to wait before sleeping: longer than a usual preemption. A hypervisor takes a sleeping
/// vCPU away, and it wakes so slowly that the other threads would sleep at the next barrier.
constexpr std::chrono::milliseconds awake_at_barrier{20};

void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t old,
                     std::chrono::milliseconds awake) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (Clock::duration waited{}; waited < awake; waited = Clock::now() - start) {
    if (waited > spin_time) std::this_thread::yield();
    for (int i = 0; i < 64; ++i) {
      if (counter.load(std::memory_order_acquire) != old) return;
      cpu_relax();
    }
  }
  counter.wait(old);
}

Barrier::Barrier(std::span<const uint32_t> numa_nodes, bool spin)
    : groups_(numa_nodes.size()), awake_(spin ? awake_at_barrier : std::chrono::milliseconds{}) {
  for (size_t member = 0; member < numa_nodes.size(); ++member) {
    const bool opens_group = member == 0 || numa_nodes[member] != numa_nodes[member - 1] ||
                             groups_[team_.size - 1].size == group_size;
    if (opens_group) ++team_.size;
    group_of_.push_back(team_.size - 1);
    ++groups_[team_.size - 1].size;
  }
}

bool Barrier::Group::is_last_to_arrive() {
  if (size == 1) return true;
  if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 < size) return false;
  arrived.store(0, std::memory_order_relaxed);
  return true;
}

void Barrier::arrive_and_wait(uint32_t member) {
  const uint32_t passed = passed_.load(std::memory_order_relaxed);
  if (groups_[group_of_[member]].is_last_to_arrive() && team_.is_last_to_arrive()) {
    ++passed_;
    passed_.notify_all();
  } else {
    wait_for_change(passed_, passed, awake_);
  }
}

}  // namespace tenon
