#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/model/model_plan.hpp"
#include "core/engine/model/step_times.hpp"
#include "core/models/checkpoint.hpp"
#include "core/runtime/executor.hpp"

namespace tenon {

/// Roughly the weights that a token reads in one layer: of a mixture, only its chosen experts'.
double active_layer_weights(const ModelConfig& config);

/// A model on its devices, with the memory of its cache. One thread at a time may run it.
class Model {
 public:
  /// Fails before it reads a weight if they will not fit in memory.
  Model(const Checkpoint& checkpoint, const ModelOptions& options, const PlacementPolicy& policy,
        const Log& log = {}, const LoadProgress& progress = {});

  /// The same for a plan, whose memory it reserves in `account`, if there is one.
  Model(ModelPlan plan, const std::shared_ptr<MemoryAccount>& account, const Log& log = {},
        const LoadProgress& progress = {});

  /// Starts a step of the text stage. Page ids are below their group's limit.
  Ticket submit(std::span<const Chunk> chunks);

  /// Each output has a row for each of the chunks' outputs. They are in order, unless some chunks
  /// are `argmax_only`: those come last, and have rows only in the argmax.
  Outputs wait(Ticket ticket);

  /// Where the rows of one of the last step's chunks begin in its outputs.
  uint32_t first_output_row(size_t chunk) const { return first_output_rows_[chunk]; }

  /// Whether a device finds the largest logit of each row, as the output `ports::argmax`.
  bool has_argmax() const { return has_argmax_; }

  /// Runs a whole step, and returns the packed rows of the first output, such as the logits.
  std::span<float> forward(std::span<const Chunk> chunks) {
    return wait(submit(chunks)).all.front().values;
  }

  /// Fails unless the text stage has this output.
  void expect_output(std::string_view name) const;

  /// False if a row attends to later rows. A sequence is then computed in one chunk.
  bool is_causal() const { return is_causal_; }

  /// Whether any layer keeps a recurrent state.
  bool is_recurrent() const;

  /// Makes the page ids below `count` usable in a group, borrowing for those beyond its reserved
  /// ones. False if the account or the system has no memory for them.
  bool grow_cache(size_t group, uint32_t count);

  /// Returns the memory of every page, whose content is then lost.
  void free_cache();

  /// Any thread may ask.
  bool has_spare_cache() const { return has_spare_cache_; }

  bool caches_on_host() const { return host_.page != DeviceMemory().page; }

  /// Whether any of its matmuls runs in the host's memory.
  bool multiplies_on_host() const { return multiplies_on_host_; }

  const StepTimes& step_times() const { return step_times_; }

  /// The threads that it shares with its runtime's other models.
  ThreadPool& threads() const {
    return executor_->placement().devices.front()->ref().backend->threads();
  }

  /// Null for none.
  const std::shared_ptr<MemoryAccount>& account() const { return account_; }

  /// What the matchers of all its requests may keep cached.
  uint64_t grammar_memory() const;

  /// The most output rows in a step.
  uint32_t step_outputs() const { return step_outputs_; }

  /// Of one row of all the text stage's outputs.
  uint64_t output_columns() const { return output_columns_; }

  const ModelConfig& config() const { return config_; }

  /// As given, with each default filled in.
  const ModelOptions& options() const { return options_; }

  /// For each group of layers.
  std::span<const PageBudget> page_budgets() const { return page_budgets_; }

  /// The most rows of one sequence that the budgets leave room for in a step.
  uint32_t largest_chunk() const { return largest_chunk_; }

  /// A chunk that reaches this position must have `long_rope` set. UINT32_MAX without LongRoPE.
  uint32_t long_rope_start() const { return long_rope_start_; }

  const Executor& executor() const { return *executor_; }

 private:
  using PagesByGroup = std::array<uint32_t, max_page_groups>;

  void reserve_pages(std::span<const Chunk> chunks, size_t group);
  uint64_t spare_bytes(const PagesByGroup& pages) const;
  bool has_memory_for(uint64_t bytes) const;
  uint32_t order_chunks(std::span<const Chunk> chunks);
  void fill_inputs(std::span<const Chunk> chunks);

  ModelConfig config_;
  ModelOptions options_;
  std::vector<PageBudget> page_budgets_;
  uint32_t largest_chunk_ = 0;
  uint32_t step_outputs_;
  uint64_t output_columns_;
  std::shared_ptr<MemoryAccount> account_;
  Reservation memory_;
  Reservation spare_cache_;
  std::atomic<bool> has_spare_cache_ = false;
  DeviceMemory host_;
  PagesByGroup pages_{};  ///< Those that have memory.
  std::unique_ptr<Executor> executor_;
  bool is_causal_;
  bool has_argmax_;
  bool multiplies_on_host_;
  uint32_t long_rope_start_;
  StepTimes step_times_;

  // Of the last step.
  std::chrono::steady_clock::time_point submitted_at_;
  std::vector<Chunk> ordered_chunks_;
  std::vector<uint32_t> first_output_rows_;       ///< By chunk, in the caller's order.
  std::vector<std::vector<float>> input_values_;  ///< By row, for each input of the text stage.
  std::vector<InputRows> inputs_;
};

}  // namespace tenon
