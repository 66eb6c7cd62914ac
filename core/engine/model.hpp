#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/models/checkpoint.hpp"
#include "core/runtime/executor.hpp"

namespace tenon {

enum class KvType { f16, f32, q8, q4 };

struct ModelOptions {
  uint32_t context = 0;  ///< The longest sequence; 0 for the model's own.
  KvType kv_type = KvType::f16;
  uint32_t step_rows = 512;     ///< The most tokens in one step. Longer prompts go in chunks.
  uint32_t max_sequences = 64;  ///< The most sequences in one step.
  uint32_t cache_tokens = 0;    ///< The cache's size over all sequences; 0 for one full context.
};

inline constexpr uint32_t max_step_rows = 65536;

/// Above this, f32 cannot tell one position from the next.
inline constexpr uint32_t max_context = 1U << 24;

/// As users write them, in the order of the enum.
inline constexpr std::array<std::string_view, 4> kv_type_names{"f16", "f32", "q8", "q4"};

/// The ABI's name for a type of cache.
const char* state_format(KvType type);

/// A language model on its devices: tokens in, logits out. One thread at a time may run it.
class Model {
 public:
  Model(const Checkpoint& checkpoint, const ModelOptions& options, const PlacementPolicy& policy,
        const Log& log = {}, const LoadProgress& progress = {});

  /// Runs one step, and returns a row of logits for each of the chunks' outputs, in order. They
  /// are the caller's to change, until the next step. Page ids are below page_limit().
  std::span<float> forward(std::span<const Chunk> chunks);

  const ModelConfig& config() const { return config_; }

  /// As given, with each default filled in.
  const ModelOptions& options() const { return options_; }

  uint32_t page_limit() const { return static_cast<uint32_t>(pages_for(options_.cache_tokens)); }
  const Executor& executor() const { return *executor_; }

 private:
  ModelConfig config_;
  ModelOptions options_;
  std::unique_ptr<Executor> executor_;
  std::span<float> logits_;
};

}  // namespace tenon
