#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/conformance/argument_arena.hpp"
#include "core/conformance/guarded_value.hpp"
#include "core/conformance/scenario.hpp"
#include "core/conformance/schedule.hpp"
#include "core/runtime/device.hpp"
#include "core/runtime/step.hpp"
#include "core/runtime/weight_mode.hpp"

namespace tenon::conformance {

/// The test harness: runs a graph on the device under test. Unlike the executor, it uses every
/// freedom that the ABI gives a host, and guards all the memory that it binds.
class Harness {
 public:
  using Precisions = std::vector<std::optional<Precision>>;

  /// Places the nodes. Those that `subject` refuses go to `fallback`; without one, such a graph
  /// cannot be loaded.
  Harness(const Graph& graph, const tenon_limits& limits, const DeviceRef& subject,
          const std::optional<DeviceRef>& fallback = {}, StructSizes sizes = StructSizes::same);

  /// By node. Empty for a node that the subject does not run.
  const Precisions& precisions() const { return precisions_; }

  /// Why the subject refused the first node that it did; empty if it runs them all.
  const std::string& refusal() const { return refusal_; }

  /// Frees any weights that are loaded, loads these in their place, and compiles.
  void load(std::span<const Tensor> weights, WeightMode mode = WeightMode::packed);

  /// Returns the kept values. Fails if the device writes anything but all of its outputs, or
  /// changes the caller's floating-point mode.
  Values run(const Scenario& scenario, const Schedule& schedule);

 private:
  struct BoundValue {
    ValueId value = 0;
    const Node* node = nullptr;  ///< Its writer, or else its first reader.
    bool is_output = false;
    Owned<tenon_buffer> buffer{nullptr, nullptr};
  };
  struct CompiledSegment {
    Device* device = nullptr;
    std::span<const Node> nodes;
    std::vector<BoundValue> bindings;
    Owned<tenon_plan> plan{nullptr, nullptr};
  };

  void add_pool_writers();
  void place();
  void cut_segments();
  void bind(CompiledSegment& segment);
  void load_weights(Device& device, std::span<const Tensor> tensors, WeightMode mode);
  void compile(CompiledSegment& segment);

  void grow_pools(uint32_t pages);
  void poison(PoolId pool, std::span<const uint32_t> pages, uint32_t first, uint32_t end);
  void poison_behind_windows(const Schedule& schedule, const Schedule::Piece& piece);
  void fill_cache(const Scenario& scenario, const Schedule& schedule, const Schedule::Piece& piece);
  void run_step(const Scenario& scenario, const Schedule& schedule, const Schedule::Step& step,
                Values& results);
  void run_segment(CompiledSegment& segment, const tenon_step& step);

  Graph graph_;
  size_t node_count_;  ///< Of the graph under test. The pool writers follow these nodes.
  tenon_limits limits_;
  StructSizes sizes_;
  ArgumentArena arguments_;
  StepBuilder steps_;
  Precisions precisions_;
  std::string refusal_;

  // Destroyed from the bottom up, as the ABI requires.
  std::vector<Tensor> mapped_weights_;
  std::deque<Device> devices_;  ///< The subject, then the fallback.
  std::map<ValueId, GuardedValue> memory_;
  std::map<const Device*, std::vector<tenon_weight_desc>> descs_;
  std::map<std::pair<const Device*, WeightId>, Owned<tenon_weight>> weights_;
  std::map<PoolId, Owned<tenon_pool>> pools_;
  std::vector<CompiledSegment> segments_;  ///< The last are the pool writers, one in each.
  uint32_t page_count_ = 0;
};

}  // namespace tenon::conformance
