#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/graph/program.hpp"
#include "core/runtime/batch.hpp"
#include "core/runtime/boundaries.hpp"
#include "core/runtime/footprint.hpp"
#include "core/runtime/placement.hpp"
#include "core/runtime/weight_streaming.hpp"

namespace tenon {

class Profiler;

/// A program, loaded onto its devices and ready to run steps. One thread at a time may use it.
class Executor {
 public:
  /// Loads the weights and compiles one plan for each segment.
  Executor(Program program, Placement placement, const tenon_limits& limits,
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

  /// Starts a step of a stage, and returns once its last segment is queued. Each stage can have one
  /// step in flight. A device that computes on the caller's thread has finished by then.
  Ticket submit(StageId stage, const Batch& batch);

  /// Blocks until the step is done, and throws what it failed with. Each ticket is redeemed once.
  Outputs wait(Ticket ticket);

  /// The packed rows of a value that is no port: an input, to fill before a step, or a kept value,
  /// to read after it. There is room for the limits' rows.
  std::span<float> host_value(ValueId value) const;

  const Program& program() const { return program_; }
  const Graph& graph() const { return program_.graph(); }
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
  struct SlotMemory {
    std::unique_ptr<std::byte, void (*)(void*)> host{nullptr, std::free};
    Owned<tenon_buffer> buffer{nullptr, nullptr};
  };
  struct StageState {
    StepBuilder steps;
    bool has_cache = false;
    size_t first_segment = 0;
    size_t end_segment = 0;
    std::vector<OutputRows> outputs;
    std::vector<std::pair<ValueId, Lookup::Fill>> lookups;

    uint64_t serial = 0;         ///< Of the ticket that is out; 0 for none.
    Device* busy = nullptr;      ///< Where its last segment has not been waited for.
    std::exception_ptr failure;  ///< Of that segment, until the ticket is redeemed.
  };

  void list_stages();
  void load_weights(const LoadProgress& progress, WeightMode mode);
  void create_pools();
  void create_slots();
  void compile_plans();
  Owned<tenon_plan> compile(size_t segment);
  Device& enqueue(size_t segment, const tenon_step& step, std::span<const OutputRows> outputs = {});
  void run_segments(StageState& stage, const tenon_step& step,
                    const std::function<void()>& between);
  void finish_steps(const Device* device = nullptr);
  void supply_inputs(const Stage& stage, std::span<const InputRows> inputs, const tenon_step& step);
  void supply_images(ValueId input, std::span<const Chunk> chunks);
  void supply_lookups(StageState& stage, std::span<const Chunk> chunks);
  void size_outputs(StageId stage, std::span<const WantedRows> wanted, const tenon_step& step);
  void check_indices(std::span<const Chunk> chunks, bool has_cache) const;
  void check_pages(const Chunk& chunk, size_t group) const;
  std::span<std::byte> live_bytes(const Boundaries::Copy& copy, const tenon_step& step) const;

  // Destroyed from the bottom up, as the ABI requires.
  Program program_;
  Placement placement_;
  tenon_limits limits_;
  Boundaries boundaries_;
  std::vector<Resident> residents_;
  std::vector<SlotMemory> slots_;
  std::unique_ptr<Profiler> profiler_;
  std::vector<Owned<tenon_plan>> plans_;

  std::vector<StageState> stages_;
  uint64_t last_serial_ = 0;
  std::vector<TokenId> lookup_tokens_;
  std::array<uint32_t, max_page_groups> page_counts_{};
  uint32_t token_count_ = UINT32_MAX;  ///< The rows of the smallest table that tokens index.
};

}  // namespace tenon
