// Barrier elision and scratch allocation for a segment's kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include <tenon/plugin/kernel.hpp>
#include <tenon/plugin/node.hpp>
#include <tenon/plugin/scratch_planner.hpp>

namespace tenon::plugin {

/// The nodes [begin, end), which run with no barrier between them.
struct Phase {
  size_t begin = 0;
  size_t end = 0;
};

/// Where a value is stored: an address that the host bound, or else an offset into the scratch.
struct Home {
  void* bound = nullptr;
  size_t offset = 0;
  bool is_repeated = false;  ///< Each thread has a copy. A bound address is thread 0's.
};

struct Slot {
  tenon_operand operand;
  Home home;
};

/// How one node runs.
struct ScheduledNode {
  const Kernel* kernel = nullptr;
  const RowKernel* row_kernel = nullptr;  ///< `kernel`, if that is a RowKernel.
  uint32_t pieces = 1;                    ///< Of each row, for a row kernel.
  bool is_repeated = false;               ///< Every thread computes all of it.
  uint32_t cursor_set = 0;
  uint32_t input_count = 0;
  uint32_t slot_count = 0;  ///< The inputs, then the outputs.
  size_t first_slot = 0;
  size_t workspace = 0;
};

/// Groups kernels into phases, with a barrier only where a thread reads what another wrote. None is
/// needed between independent kernels, between row kernels that divide their rows alike, or after a
/// kernel that every thread repeats, as cheap ones are in a step of one row.
class Schedule {
 public:
  Schedule(const tenon_segment& segment, const tenon_limits& limits,
           std::span<const std::unique_ptr<Kernel>> kernels) {
    for (const std::unique_ptr<Kernel>& kernel : kernels) {
      ScheduledNode& entry = scheduled_.emplace_back();
      entry.kernel = kernel.get();
      entry.row_kernel = dynamic_cast<const RowKernel*>(kernel.get());
      if (entry.row_kernel == nullptr) continue;
      entry.pieces = entry.row_kernel->division().pieces;
      entry.is_repeated = limits.rows == 1 && entry.row_kernel->division().repeats;
    }
    const Nodes nodes(segment.nodes, segment.node_count);
    find_phases(nodes);
    for (const Phase& phase : phases_) {
      divide_alike(nodes, phase);
      assign_cursors(phase);
    }
    lay_out(segment, limits);
  }

  std::span<const Phase> phases() const { return phases_; }
  const ScheduledNode& scheduled(size_t node) const { return scheduled_[node]; }
  std::span<const Slot> slots(const ScheduledNode& entry) const {
    return std::span(slots_).subspan(entry.first_slot, entry.slot_count);
  }

  /// The most operands that a node has, and the most sets of cursors that a phase needs.
  size_t most_operands() const { return most_operands_; }
  size_t cursor_sets() const { return cursor_sets_; }

  /// The shared scratch comes first, and then each thread's private copies.
  size_t scratch_bytes(uint32_t threads) const { return shared_bytes_ + threads * own_bytes_; }

  float* address(const Home& home, std::byte* scratch, uint32_t member) const {
    if (home.bound != nullptr && (!home.is_repeated || member == 0)) {
      return static_cast<float*>(home.bound);
    }
    const size_t base = home.is_repeated ? scratch_bytes(member) : 0;
    return reinterpret_cast<float*>(scratch + base + home.offset);
  }

 private:
  using Nodes = std::span<const tenon_node* const>;

  /// Calls `visit(writer, input)` for each input of `reader` that the team wrote from `first` on.
  template <class Visit>
  void for_each_fresh_input(Nodes nodes, size_t first, size_t reader, const Visit& visit) const {
    for (const tenon_operand& input : inputs_of(*nodes[reader])) {
      for (size_t writer = first; writer < reader; ++writer) {
        const auto outputs = outputs_of(*nodes[writer]);
        const bool wrote = std::ranges::count(outputs, input.value, &tenon_operand::value) > 0;
        if (wrote && !scheduled_[writer].is_repeated) visit(writer, input);
      }
    }
  }

  bool must_wait(Nodes nodes, size_t first, size_t reader) const {
    const tenon_node& node = *nodes[reader];
    const auto shares_pool = [&](const tenon_node* other) { return other->pool == node.pool; };
    bool waits = node.pool != nullptr &&
                 std::ranges::any_of(nodes.subspan(first, reader - first), shares_pool);
    const bool has_shares =
        scheduled_[reader].row_kernel != nullptr && !scheduled_[reader].is_repeated;
    for_each_fresh_input(nodes, first, reader, [&](size_t writer, const tenon_operand& input) {
      const bool same_shares = has_shares && scheduled_[writer].row_kernel != nullptr &&
                               input.rows == node.outputs[0].rows;
      waits = waits || !same_shares;
    });
    return waits;
  }

  void find_phases(Nodes nodes) {
    for (size_t node = 0; node < nodes.size(); ++node) {
      if (node == 0 || must_wait(nodes, phases_.back().begin, node))
        phases_.push_back({node, node});
      ++phases_.back().end;
    }
  }

  /// Coarsens the pieces of row kernels until each has those of the kernels that it reads from.
  void divide_alike(Nodes nodes, Phase phase) {
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t reader = phase.begin; reader < phase.end; ++reader) {
        const auto match = [&](size_t writer, const tenon_operand& input) {
          uint32_t& ours = scheduled_[reader].pieces;
          uint32_t& theirs = scheduled_[writer].pieces;
          const bool same_columns =
              input.columns == input.stride && input.columns == nodes[reader]->outputs[0].columns;
          const uint32_t common = same_columns ? std::gcd(ours, theirs) : 1;
          changed = changed || ours != common || theirs != common;
          ours = theirs = common;
        };
        for_each_fresh_input(nodes, phase.begin, reader, match);
      }
    }
  }

  void assign_cursors(Phase phase) {
    uint32_t sets = 0;
    for (size_t node = phase.begin; node < phase.end; ++node) {
      if (scheduled_[node].row_kernel == nullptr) scheduled_[node].cursor_set = sets++;
    }
    cursor_sets_ = std::max<size_t>(cursor_sets_, sets);
  }

  /// Memory is reused only after a barrier: before it, some thread may still be in any node.
  void lay_out(const tenon_segment& segment, const tenon_limits& limits) {
    std::map<uint32_t, Home> homes;
    for (const tenon_binding& binding : std::span(segment.bindings, segment.binding_count)) {
      homes[binding.value].bound = binding.address;
    }
    std::map<uint32_t, size_t> last_reader;
    for (size_t i = 0; i < scheduled_.size(); ++i) {
      for (const tenon_operand& input : inputs_of(*segment.nodes[i])) last_reader[input.value] = i;
    }

    ScratchPlanner shared;
    ScratchPlanner own;
    const auto planner_of = [&](const Home& home) {
      if (home.is_repeated) return &own;
      return home.bound == nullptr ? &shared : nullptr;
    };
    for (const Phase& phase : phases_) {
      for (size_t i = phase.begin; i < phase.end; ++i) {
        for (const tenon_operand& output : outputs_of(*segment.nodes[i])) {
          Home& home = homes[output.value];
          home.is_repeated = scheduled_[i].is_repeated;
          const size_t bytes = sizeof(float) * output.stride * max_rows(output, limits);
          if (ScratchPlanner* planner = planner_of(home)) home.offset = planner->allocate(bytes);
        }
        add_slots(scheduled_[i], *segment.nodes[i], homes);
        scheduled_[i].workspace = shared.allocate(scheduled_[i].kernel->workspace_bytes());
      }
      for (size_t i = phase.begin; i < phase.end; ++i) {
        shared.release(scheduled_[i].workspace);
        for (const auto& [operand, home] : slots(scheduled_[i])) {
          ScratchPlanner* planner = planner_of(home);
          if (planner != nullptr && last_reader[operand.value] <= i) planner->release(home.offset);
        }
      }
    }
    shared_bytes_ = shared.peak();
    own_bytes_ = own.peak();
  }

  void add_slots(ScheduledNode& entry, const tenon_node& node,
                 const std::map<uint32_t, Home>& homes) {
    entry.first_slot = slots_.size();
    entry.input_count = node.input_count;
    entry.slot_count = node.input_count + node.output_count;
    most_operands_ = std::max<size_t>(most_operands_, entry.slot_count);
    for (const auto operands : {inputs_of(node), outputs_of(node)}) {
      for (const tenon_operand& operand : operands) {
        slots_.push_back({operand, homes.at(operand.value)});
      }
    }
  }

  std::vector<ScheduledNode> scheduled_;
  std::vector<Slot> slots_;
  std::vector<Phase> phases_;
  size_t most_operands_ = 0;
  size_t cursor_sets_ = 0;
  size_t shared_bytes_ = 0;
  size_t own_bytes_ = 0;
};

}  // namespace tenon::plugin
