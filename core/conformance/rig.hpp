#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/conformance/guarded_value.hpp"
#include "core/conformance/lender.hpp"
#include "core/conformance/scenario.hpp"
#include "core/conformance/schedule.hpp"
#include "core/runtime/device.hpp"
#include "core/runtime/step.hpp"
#include "core/runtime/weight_mode.hpp"

namespace tenon::conformance {

/// Runs a graph on a device under test. Where the executor trusts a plugin and saves every copy,
/// this takes each liberty that the ABI allows a host, and checks all the memory that it binds.
class Rig {
 public:
  using Precisions = std::vector<std::optional<Precision>>;

  /// Places the nodes. Those that `subject` refuses go to `fallback`; without one, such a graph
  /// cannot be loaded.
  Rig(const Graph& graph, const tenon_limits& limits, const DeviceRef& subject,
      const std::optional<DeviceRef>& fallback = {}, StructSizes sizes = StructSizes::same);

  /// By node. Nothing for one that the subject does not run.
  const Precisions& precisions() const { return precisions_; }

  /// Why the subject refused the first node that it did; empty if it runs them all.
  const std::string& refusal() const { return refusal_; }

  /// Frees any weights that are loaded, loads these in their place, and compiles.
  void load(std::span<const Tensor> weights, WeightMode mode = WeightMode::packed);

  /// Returns the kept values. Fails if the device writes anything but all of its outputs, or
  /// changes the caller's floating-point mode.
  Values run(const Scenario& scenario, const Schedule& schedule);

 private:
  struct Binding {
    ValueId value = 0;
    const Node* node = nullptr;  ///< Its writer, or else its first reader.
    bool is_output = false;
    Owned<tenon_buffer> buffer{nullptr, nullptr};
  };
  struct Segment {
    Device* device = nullptr;
    std::span<const Node> nodes;
    std::vector<Binding> bindings;
    Owned<tenon_plan> plan{nullptr, nullptr};
  };

  void add_spoilers();
  void place();
  void cut_segments();
  void bind(Segment& segment);
  void load_weights(Device& device, std::span<const Tensor> tensors, WeightMode mode);
  void compile(Segment& segment);

  void grow_pools(uint32_t pages);
  void spoil(PoolId pool, std::span<const uint32_t> pages, uint32_t first, uint32_t end);
  void spoil_behind_windows(const Schedule& schedule, const Schedule::Piece& piece);
  void fill_cache(const Scenario& scenario, const Schedule& schedule, const Schedule::Piece& piece);
  void run_step(const Scenario& scenario, const Schedule& schedule, const Schedule::Step& step,
                Values& results);
  void run_segment(Segment& segment, const tenon_step& step);

  Graph graph_;
  size_t node_count_;  ///< After these nodes, `graph_` has one for each pool, that spoils it.
  tenon_limits limits_;
  StructSizes sizes_;
  Lender lender_;
  StepBuilder steps_;
  Precisions precisions_;
  std::string refusal_;

  // Destroyed from the bottom up, as the ABI requires.
  std::vector<Tensor> lent_;
  std::deque<Device> devices_;  ///< The subject, then the fallback.
  std::map<ValueId, GuardedValue> memory_;
  std::map<const Device*, std::vector<tenon_weight_desc>> descs_;
  std::map<std::pair<const Device*, WeightId>, Owned<tenon_weight>> weights_;
  std::map<PoolId, Owned<tenon_pool>> pools_;
  std::vector<Segment> segments_;  ///< The spoilers come last, each alone.
  uint32_t page_count_ = 0;
};

}  // namespace tenon::conformance
