#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/model_options.hpp"
#include "core/engine/page_budget.hpp"
#include "core/models/checkpoint.hpp"
#include "core/runtime/executor.hpp"

namespace tenon {

/// A language model on its devices: tokens in, logits out. One thread at a time may run it.
class Model {
 public:
  /// Fails before it reads a weight if they will not fit in memory.
  Model(const Checkpoint& checkpoint, const ModelOptions& options, const PlacementPolicy& policy,
        const Log& log = {}, const LoadProgress& progress = {});

  /// Runs one step, and returns a row of logits for each of the chunks' outputs, in order. They
  /// are the caller's to change, until the next step. Page ids are below their group's limit.
  std::span<float> forward(std::span<const Chunk> chunks);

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
  void reserve_pages(std::span<const Chunk> chunks, size_t group);
  void fill_long_rope_masks(std::span<const Chunk> chunks);

  ModelConfig config_;
  ModelOptions options_;
  std::vector<PageBudget> page_budgets_;
  uint32_t largest_chunk_ = 0;
  std::unique_ptr<Executor> executor_;
  std::span<float> logits_;
  uint32_t long_rope_start_;
  std::span<float> short_rope_mask_;  ///< Both are empty unless the graph has both sets of factors.
  std::span<float> long_rope_mask_;
};

}  // namespace tenon
