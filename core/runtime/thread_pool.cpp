#include "core/runtime/thread_pool.hpp"

#include <chrono>
#include <utility>

#include "core/runtime/cpu_quota.hpp"
#include "core/support/error.hpp"
#include "core/support/thread.hpp"

namespace tenon {
namespace {

/// How long workers spin after a task: enough for the sampling between two steps, but short, since
/// it wastes CPU time after the last one.
constexpr std::chrono::milliseconds awake_between_tasks{2};

ThreadPlan plan_for(uint32_t threads, const Topology& topology) {
  if (topology.is_this_machine()) return plan_threads(threads, topology.cores(), cpu_quota());
  ThreadPlan plan = plan_threads(threads, topology.cores(), std::nullopt);
  plan.spin = false;  // The real cores may be far fewer.
  return plan;
}

}  // namespace

ThreadPool::ThreadPool(uint32_t threads, Topology topology)
    : topology_(std::move(topology)),
      plan_(plan_for(threads, topology_)),
      barrier_(plan_.numa_nodes, plan_.spin) {
  workers_.reserve(size());
  try {
    for (uint32_t index = 1; index < size(); ++index) {
      workers_.push_back(start_background_thread([this, index] { work(index); }));
    }
  } catch (...) {
    stop();
    fail(ErrorKind::out_of_memory, "cannot start {} threads: {}", size(), current_error().what());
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
  const uint32_t ticket = next_ticket_++;
  if (ticket != serving_) ++contentions_;
  for (uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
  run_turn(task, argument);
}

bool ThreadPool::try_take_turn() {
  uint32_t ticket = serving_;
  return next_ticket_.compare_exchange_strong(ticket, ticket + 1);
}

void ThreadPool::run_turn(Task task, void* argument) {
  // The caller's affinity is not ours to change, but it should be where member 0 belongs: near its
  // memory, and off the cores that the workers are bound to.
  if (!plan_.cpus.front().empty()) topology_.move_this_thread(plan_.cpus.front());
  task_ = task;
  argument_ = argument;
  ++tasks_started_;
  tasks_started_.notify_all();
  run_member(0);
  ++serving_;
  serving_.notify_all();
}

void ThreadPool::place_memory(void* address, uint64_t bytes, uint32_t numa_node) const noexcept {
  if (numa_node >= numa_node_count() || numa_node_count() == 1) return;
  try {
    topology_.place_memory(address, bytes, plan_.system_nodes[numa_node]);
  } catch (const std::bad_alloc&) {
    return;  // It is only a hint.
  }
}

void ThreadPool::work(uint32_t index) {
  if (!plan_.cpus[index].empty()) topology_.bind_this_thread(plan_.cpus[index]);
  const auto awake = plan_.spin ? awake_between_tasks : std::chrono::milliseconds{};
  for (uint32_t seen = 0;; ++seen) {
    wait_for_change(tasks_started_, seen, awake);
    if (task_ == nullptr) return;
    run_member(index);
  }
}

void ThreadPool::run_member(uint32_t index) {
  const tenon_team team{
      .size = sizeof(tenon_team),
      .index = index,
      .count = size(),
      .context = &barrier_,
      .barrier =
          [](const tenon_team* self) {
            static_cast<Barrier*>(self->context)->arrive_and_wait(self->index);
          },
  };
  task_(argument_, &team);
  barrier_.arrive_and_wait(index);
}

}  // namespace tenon
