#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include <tenon/abi/host.h>

#include "core/runtime/barrier.hpp"
#include "core/runtime/thread_plan.hpp"
#include "core/runtime/topology.hpp"

namespace tenon {

/// The host's only compute threads, which it lends to plugins as a team.
class ThreadPool {
 public:
  using Task = void (*)(void* argument, const tenon_team* team);

  /// `threads` counts the caller of run(), and is 0 for the default.
  explicit ThreadPool(uint32_t threads = 0, Topology topology = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  uint32_t size() const { return plan_.size(); }

  /// Runs `task`, which must not throw, once on every thread. Callers take turns.
  void run(Task task, void* argument);

  template <class Body>
  void run(Body body) {
    run(call<Body>, &body);
  }

  /// The same, unless another caller has the threads. It then runs nothing, and returns false.
  template <class Body>
  bool try_run(Body body) {
    if (!try_take_turn()) return false;
    run_turn(call<Body>, &body);
    return true;
  }

  /// How often a caller of run() has had to wait for another.
  uint32_t contentions() const { return contentions_; }

  /// The NUMA layout and memory placement that tenon_host offers to plugins.
  uint32_t numa_node_count() const { return static_cast<uint32_t>(plan_.system_nodes.size()); }
  std::span<const uint32_t> numa_nodes() const { return plan_.numa_nodes; }
  void place_memory(void* address, uint64_t bytes, uint32_t numa_node) const noexcept;

 private:
  template <class Body>
  static void call(void* body, const tenon_team* team) {
    (*static_cast<Body*>(body))(*team);
  }

  bool try_take_turn();
  void run_turn(Task task, void* argument);
  void work(uint32_t index);
  void run_member(uint32_t index);
  void stop();

  Topology topology_;
  ThreadPlan plan_;
  std::vector<std::thread> workers_;
  Barrier barrier_;

  // A ticket lock, for fairness: with a mutex, a busy model would starve the others.
  std::atomic<uint32_t> next_ticket_{0};
  std::atomic<uint32_t> serving_{0};
  std::atomic<uint32_t> contentions_{0};
  Task task_ = nullptr;  ///< Null tells the workers to leave.
  void* argument_ = nullptr;
  alignas(64) std::atomic<uint32_t> tasks_started_{0};
};

}  // namespace tenon
