// A plan that runs one kernel per node, and a device built on it, for plugins that compute on the
// host's memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tenon/plugin/host_memory.hpp>
#include <tenon/plugin/kernel.hpp>
#include <tenon/plugin/node.hpp>
#include <tenon/plugin/node_timer.hpp>
#include <tenon/plugin/objects.hpp>
#include <tenon/plugin/schedule.hpp>

namespace tenon::plugin {

/// Rounds to nearest, keeps denormals and masks traps, then gives the thread its own mode back.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

class NodePlan final : public Plan {
 public:
  /// `kernels` has one entry per node. `scratch` is shared by the device's plans, and grown here.
  NodePlan(const tenon_host& host, const tenon_segment& segment, const tenon_limits& limits,
           std::vector<std::unique_ptr<Kernel>> kernels, HostMemory& scratch)
      : host_(host),
        scratch_(scratch),
        kernels_(std::move(kernels)),
        for_many_rows_(segment, limits, kernels_),
        for_one_row_(segment, with_one_row(limits), kernels_),
        members_(host.thread_count) {
    size_t bytes = 0;
    size_t cursor_sets = 0;
    for (const Schedule* schedule : {&for_many_rows_, &for_one_row_}) {
      bytes = std::max(bytes, schedule->scratch_bytes(host.thread_count));
      cursor_sets = std::max(cursor_sets, schedule->cursor_sets());
    }
    if (bytes > scratch.size()) scratch = HostMemory(bytes, HostMemory::Pages::huge);
    cursors_ = std::vector<Cursor>(2 * cursor_sets * host.thread_count);

    constexpr size_t padding = (alignof(Cursor) + sizeof(Rows)) / sizeof(Rows);  // A cache line.
    for (uint32_t index = 0; index < host.thread_count; ++index) {
      members_[index] = {neighbours_of(host, index),
                         std::vector<Rows>(for_many_rows_.most_operands() + padding)};
    }
  }

  void run(const tenon_step& step) override {
    step_ = &step;
    for (Cursor& cursor : cursors_) cursor.taken.store(0, std::memory_order_relaxed);
    const auto task = [](void* plan, const tenon_team* team) {
      static_cast<NodePlan*>(plan)->run_phases(*team);
    };
    if (timer_) timer_->start_run();
    host_.run_team(&host_, task, this);
    if (timer_) timer_->end_run(schedule().phases());
  }

  void time_nodes(uint64_t* nanoseconds) override {
    timer_.reset();
    if (nanoseconds != nullptr) timer_.emplace(std::span(nanoseconds, kernels_.size()), host_);
  }

 private:
  struct Member {
    std::vector<uint32_t> neighbours;
    std::vector<Rows> operands;  ///< Of the kernel that it is running.
  };

  static tenon_limits with_one_row(const tenon_limits& limits) {
    return {sizeof(tenon_limits), 1, 1, 1, limits.context};
  }

  const Schedule& schedule() const { return step_->row_count == 1 ? for_one_row_ : for_many_rows_; }

  void run_phases(const tenon_team& team) noexcept {
    const StandardFloatMode mode;
    // The cursors are double-buffered, so that one bank is cleared while no thread can be using it.
    const size_t bank_size = cursors_.size() / 2;
    Cursor* bank = cursors_.data();
    Cursor* next_bank = bank + bank_size;
    const std::span<const Phase> phases = schedule().phases();
    for (size_t index = 0; index < phases.size(); ++index) {
      for (size_t own = team.index; own < bank_size; own += team.count) {
        next_bank[own].taken.store(0, std::memory_order_relaxed);
      }
      // The last phase ends with the task, for which the host waits.
      if (run_phase(team, phases[index], bank) && index + 1 < phases.size()) {
        team.barrier(&team);
        std::swap(bank, next_bank);
      }
      if (timer_ && team.index == 0) timer_->end_phase(index);
    }
  }

  /// Runs a phase's kernels. False if none has a row in this step.
  bool run_phase(const tenon_team& team, Phase phase, Cursor* bank) noexcept {
    bool ran = false;
    for (size_t node = phase.begin; node < phase.end; ++node) {
      const ScheduledNode& entry = schedule().scheduled(node);
      if (row_count(schedule().slots(entry).back().operand, *step_) == 0) continue;
      if (timer_) timer_->start_node(team.index, node);
      run_node(team, entry, bank);
      if (timer_) timer_->end_node(team.index, node);
      ran = true;
    }
    return ran;
  }

  void run_node(const tenon_team& team, const ScheduledNode& entry, Cursor* bank) noexcept {
    Member& member = members_[team.index];
    const std::span<const Slot> slots = schedule().slots(entry);
    for (size_t i = 0; i < slots.size(); ++i) {
      const tenon_operand& operand = slots[i].operand;
      float* value = schedule().address(slots[i].home, scratch_.data(), team.index);
      member.operands[i] = {value + operand.first_column, operand.stride, operand.columns,
                            row_count(operand, *step_)};
    }
    const std::span<const Rows> operands(member.operands.data(), slots.size());
    const Call call{*step_,
                    team,
                    operands.first(entry.input_count),
                    operands.subspan(entry.input_count),
                    scratch_.data() + entry.workspace,
                    bank + size_t{entry.cursor_set} * team.count,
                    member.neighbours};
    if (entry.row_kernel == nullptr) {
      entry.kernel->run(call);
    } else if (entry.is_repeated) {
      entry.row_kernel->run_part(call, {0, 0, call.outputs[0].columns});
    } else {
      entry.row_kernel->run_share(call, entry.pieces);
    }
  }

  const tenon_host& host_;
  const HostMemory& scratch_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  Schedule for_many_rows_;
  Schedule for_one_row_;
  std::vector<Member> members_;
  std::vector<Cursor> cursors_;
  std::optional<NodeTimer> timer_;
  const tenon_step* step_ = nullptr;
};

/// A device that only has to say which nodes it accepts, and make a kernel for each.
class KernelDevice : public Device {
 public:
  explicit KernelDevice(const tenon_host& host) : host_(host) {}

  std::unique_ptr<Plan> compile(const tenon_segment& segment, const tenon_limits& limits) override {
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const tenon_node* node : std::span(segment.nodes, segment.node_count)) {
      kernels.push_back(make_kernel(*node, limits));
    }
    return std::make_unique<NodePlan>(host_, segment, limits, std::move(kernels), scratch_);
  }

  uint64_t scratch_bytes() const noexcept override { return scratch_.size(); }

 protected:
  /// `node` is one that supports() accepted. It is only borrowed: copy what the kernel needs.
  virtual std::unique_ptr<Kernel> make_kernel(const tenon_node& node,
                                              const tenon_limits& limits) = 0;

  const tenon_host& host() const { return host_; }

 private:
  const tenon_host& host_;
  HostMemory scratch_;
};

}  // namespace tenon::plugin
