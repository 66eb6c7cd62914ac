#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/boundaries.hpp"
#include "core/runtime/footprint.hpp"
#include "core/runtime/placement.hpp"
#include "core/runtime/step.hpp"
#include "core/runtime/weight_streaming.hpp"

namespace tenon {

class Profiler;

/// A graph, loaded onto its devices and ready to run steps. One thread at a time may use it.
class Executor {
 public:
  /// Loads the weights and compiles one plan for each segment.
  Executor(Graph graph, Placement placement, const tenon_limits& limits,
           const LoadProgress& progress = {}, WeightMode mode = WeightMode::packed);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Makes the page ids below `count` usable in a group of layers.
  void reserve_pages(size_t group, uint32_t count);

  /// Grows the pools on devices with a budget to their full size, by group. Another model could
  /// otherwise take the room that was planned for them.
  void claim_pages(std::span<const uint32_t> limits);

  /// Replaces the pools by empty ones, which returns their memory. If it fails, nothing changes.
  void recreate_pools();

  /// Runs one step. Rows are in the order of the chunks.
  void run(std::span<const Chunk> chunks);

  /// The packed rows of an input, to fill before a step, or of a kept value, to read after it.
  /// There is room for the limits' rows.
  std::span<float> host_value(ValueId value) const;

  const Graph& graph() const { return graph_; }
  const Placement& placement() const { return placement_; }
  const Boundaries& boundaries() const { return boundaries_; }

  /// For each of the placement's devices.
  std::vector<DeviceMemory> memory() const;

  /// Any thread may use this.
  Profiler& profiler() const { return *profiler_; }

 private:
  /// What was made on one device.
  struct Resident {
    std::vector<tenon_weight_desc> descs;  ///< By weight, with the uses on this device.
    std::map<WeightId, Owned<tenon_weight>> weights;
    std::map<PoolId, Owned<tenon_pool>> pools;
    DeviceMemory memory;
  };
  struct Slot {
    std::unique_ptr<std::byte, void (*)(void*)> host{nullptr, std::free};
    Owned<tenon_buffer> buffer{nullptr, nullptr};
  };

  void load_weights(const LoadProgress& progress, WeightMode mode);
  void create_pools();
  void create_slots();
  void compile_plans();
  Owned<tenon_plan> compile(size_t segment);
  Device& enqueue(size_t segment, const tenon_step& step);
  void check_indices(std::span<const Chunk> chunks) const;
  void check_pages(const Chunk& chunk, size_t group) const;
  std::span<std::byte> live_bytes(const Boundaries::Copy& copy, const tenon_step& step) const;

  // Destroyed from the bottom up, as the ABI requires.
  Graph graph_;
  Placement placement_;
  tenon_limits limits_;
  Boundaries boundaries_;
  std::vector<Resident> residents_;
  std::vector<Slot> slots_;
  std::unique_ptr<Profiler> profiler_;
  std::vector<Owned<tenon_plan>> plans_;

  StepBuilder steps_;
  std::array<uint32_t, max_page_groups> page_counts_{};
  uint32_t token_count_ = UINT32_MAX;  ///< The rows of the smallest table that tokens index.
};

}  // namespace tenon
