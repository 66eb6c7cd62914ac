#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <tenon/abi/host.h>

#include "core/runtime/topology.hpp"

namespace tenon {

/// How a pool uses the machine.
struct ThreadPlan {
  uint32_t threads = 1;
  bool bind = false;  ///< One worker on each core.
  bool spin = false;  ///< Wait busily for a moment before sleeping.
};

inline constexpr uint32_t max_threads = 1024;

/// `requested` is 0 for one thread per core, within the quota.
ThreadPlan plan_threads(uint32_t requested, uint32_t cores, std::optional<uint32_t> quota);

/// The host's only compute threads, which it lends to plugins as a team.
class ThreadPool {
 public:
  using Task = void (*)(void* argument, const tenon_team* team);

  /// `threads` counts the caller of run(), and is 0 for the default.
  explicit ThreadPool(uint32_t threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  uint32_t size() const { return plan_.threads; }

  /// Runs `task`, which must not throw, once on every thread. Callers take turns.
  void run(Task task, void* argument);

  template <class Body>
  void run(Body body) {
    run([](void* context, const tenon_team* team) { (*static_cast<Body*>(context))(*team); },
        &body);
  }

 private:
  void work(uint32_t index);
  void run_member(uint32_t index);
  void barrier();
  void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t old) const;
  void stop();

  Topology topology_;
  ThreadPlan plan_;
  std::vector<std::thread> workers_;

  std::mutex turn_;
  Task task_ = nullptr;  ///< Null tells the workers to leave.
  void* argument_ = nullptr;

  alignas(64) std::atomic<uint32_t> tasks_started_{0};
  alignas(64) std::atomic<uint32_t> arrived_{0};
  alignas(64) std::atomic<uint32_t> barriers_passed_{0};
};

}  // namespace tenon
