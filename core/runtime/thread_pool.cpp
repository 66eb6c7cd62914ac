#include "core/runtime/thread_pool.hpp"

#include <algorithm>
#include <chrono>

#include "core/runtime/cpu_quota.hpp"
#include "core/support/error.hpp"
#include "core/support/thread.hpp"

namespace tenon {
namespace {

/// Longer than threads usually differ at a barrier, and short beside the step that follows a pause.
constexpr std::chrono::microseconds spin_time{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPlan plan_threads(uint32_t requested, uint32_t cores, std::optional<uint32_t> quota) {
  if (requested > max_threads) {
    fail(ErrorKind::invalid_argument, "threads is {}, but at most {} are allowed", requested,
         max_threads);
  }
  const uint32_t usable = std::min({cores, quota.value_or(cores), max_threads});
  const uint32_t threads = requested == 0 ? usable : requested;
  // A pool that leaves cores free is not bound: every such process would pick the same ones.
  return {threads, threads == cores, threads <= usable};
}

ThreadPool::ThreadPool(uint32_t threads)
    : plan_(plan_threads(threads, topology_.core_count(), cpu_quota())) {
  workers_.reserve(plan_.threads);
  try {
    for (uint32_t index = 1; index < plan_.threads; ++index) {
      workers_.push_back(start_background_thread([this, index] { work(index); }));
    }
  } catch (...) {
    stop();
    fail(ErrorKind::out_of_memory, "cannot start {} threads: {}", plan_.threads,
         current_error().what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  task_ = nullptr;
  ++tasks_started_;
  tasks_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(Task task, void* argument) {
  const std::lock_guard lock(turn_);
  task_ = task;
  argument_ = argument;
  ++tasks_started_;
  tasks_started_.notify_all();
  run_member(0);
}

void ThreadPool::work(uint32_t index) {
  // Core 0 is left for the caller, whose affinity is not ours to change.
  if (plan_.bind) topology_.bind_this_thread(index);
  for (uint32_t seen = 0;; ++seen) {
    wait_for_change(tasks_started_, seen);
    if (task_ == nullptr) return;
    run_member(index);
  }
}

void ThreadPool::run_member(uint32_t index) {
  const tenon_team team{
      .size = sizeof(tenon_team),
      .index = index,
      .count = plan_.threads,
      .context = this,
      .barrier = [](const tenon_team* self) { static_cast<ThreadPool*>(self->context)->barrier(); },
  };
  task_(argument_, &team);
  barrier();
}

void ThreadPool::barrier() {
  const uint32_t passed = barriers_passed_.load(std::memory_order_relaxed);
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 < plan_.threads) {
    wait_for_change(barriers_passed_, passed);
    return;
  }
  arrived_.store(0, std::memory_order_relaxed);
  ++barriers_passed_;
  barriers_passed_.notify_all();
}

void ThreadPool::wait_for_change(const std::atomic<uint32_t>& counter, uint32_t old) const {
  if (plan_.spin) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int i = 0; i < 64; ++i) {
        if (counter.load(std::memory_order_acquire) != old) return;
        relax();
      }
    } while (std::chrono::steady_clock::now() < deadline);
  }
  counter.wait(old);
}

}  // namespace tenon
