// A plan that runs one kernel per node, and a device built on it, for plugins that compute on the
// host's memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tenon/plugin/host_memory.hpp>
#include <tenon/plugin/kernel.hpp>
#include <tenon/plugin/node.hpp>
#include <tenon/plugin/objects.hpp>
#include <tenon/plugin/scratch_planner.hpp>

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
        stages_(kernels.size()),
        cursors_(2 * size_t{host.thread_count}) {
    for (size_t i = 0; i < kernels.size(); ++i) stages_[i].kernel = std::move(kernels[i]);
    const size_t bytes = lay_out(segment, limits);
    if (bytes > scratch.size()) scratch = HostMemory(bytes, HostMemory::Pages::huge);
  }

  void run(const tenon_step& step) override {
    step_ = &step;
    for (Stage& stage : stages_) prepare(stage);
    for (Cursor& cursor : cursors_) cursor.taken.store(0, std::memory_order_relaxed);
    const auto task = [](void* plan, const tenon_team* team) {
      static_cast<NodePlan*>(plan)->run_stages(*team);
    };
    host_.run_team(&host_, task, this);
  }

 private:
  /// A value's home: an address that the host bound, or else an offset into the scratch.
  struct Home {
    void* bound = nullptr;
    size_t offset = 0;
  };
  struct Slot {
    tenon_operand operand;
    Home home;
  };
  struct Stage {
    std::unique_ptr<Kernel> kernel;
    std::vector<Slot> slots;  ///< The inputs, then the outputs.
    std::vector<Rows> rows;   ///< The same, for the current step.
    size_t input_count = 0;
    size_t workspace = 0;
  };

  size_t lay_out(const tenon_segment& segment, const tenon_limits& limits) {
    std::map<uint32_t, Home> homes;
    for (const tenon_binding& binding : std::span(segment.bindings, segment.binding_count)) {
      homes[binding.value].bound = binding.address;
    }
    std::map<uint32_t, size_t> last_reader;
    for (size_t i = 0; i < stages_.size(); ++i) {
      for (const tenon_operand& input : inputs_of(*segment.nodes[i])) last_reader[input.value] = i;
    }

    ScratchPlanner planner;
    for (size_t i = 0; i < stages_.size(); ++i) {
      const tenon_node& node = *segment.nodes[i];
      Stage& stage = stages_[i];
      for (const tenon_operand& input : inputs_of(node)) {
        stage.slots.push_back({input, homes.at(input.value)});
      }
      for (const tenon_operand& output : outputs_of(node)) {
        Home& home = homes[output.value];
        const size_t bytes = sizeof(float) * output.stride * max_rows(output, limits);
        if (home.bound == nullptr) home.offset = planner.allocate(bytes);
        stage.slots.push_back({output, home});
      }
      stage.input_count = node.input_count;
      stage.rows.resize(stage.slots.size());
      stage.workspace = planner.allocate(stage.kernel->workspace_bytes());

      planner.release(stage.workspace);
      for (const auto& [operand, home] : stage.slots) {
        if (home.bound == nullptr && last_reader[operand.value] <= i) planner.release(home.offset);
      }
    }
    return planner.peak();
  }

  void prepare(Stage& stage) const {
    for (size_t i = 0; i < stage.slots.size(); ++i) {
      const auto& [operand, home] = stage.slots[i];
      void* value = home.bound != nullptr ? home.bound : scratch_.data() + home.offset;
      stage.rows[i] = {static_cast<float*>(value) + operand.first_column, operand.stride,
                       operand.columns, row_count(operand, *step_)};
    }
  }

  void run_stages(const tenon_team& team) noexcept {
    const StandardFloatMode mode;
    // Two sets of cursors take turns, so that one is cleared while no thread can be using it.
    Cursor* current = cursors_.data();
    Cursor* next = current + team.count;
    for (const Stage& stage : stages_) {
      const std::span<const Rows> rows = stage.rows;
      if (rows.back().count == 0) continue;
      next[team.index].taken.store(0, std::memory_order_relaxed);
      stage.kernel->run({*step_, team, rows.first(stage.input_count),
                         rows.subspan(stage.input_count), scratch_.data() + stage.workspace,
                         current});
      team.barrier(&team);
      std::swap(current, next);
    }
  }

  const tenon_host& host_;
  const HostMemory& scratch_;
  std::vector<Stage> stages_;
  std::vector<Cursor> cursors_;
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
