#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/runtime/weight_mode.hpp"

namespace tenon {

class Graph;

/// Keeps some of a graph's inner values, so that its owner can read them after each step.
using Tap = void (*)(Graph& graph);

enum class KvType { f16, f32, q8, q4 };

/// As users write them, in the order of the enum.
inline constexpr std::array<std::string_view, 4> kv_type_names{"f16", "f32", "q8", "q4"};

/// The ABI's name for a type of cache.
const char* state_format(KvType type);

/// docs/tuning.md says how these work together.
struct ModelOptions {
  uint32_t context = 0;  ///< The longest sequence; 0 for the model's own, if its cache fits.
  KvType kv_type = KvType::f16;
  uint32_t step_rows = 512;    ///< A step's token budget (max batched tokens).
  uint32_t prompt_rows = 128;  ///< The prefill budget of a step that requests share.
  uint32_t max_sequences = 0;  ///< The most sequences that run at once; 0 for all that fit.
  uint32_t cache_tokens = 0;   ///< The cache's size over all sequences; 0 to fit the memory.
  uint32_t cache_states = 0;   ///< The most recurrent states or windows cached; 0 to fit too.
  uint32_t kv_window = 0;      ///< Evicts all but this many of the latest positions; 0 for none.
  std::optional<uint32_t> kv_first;  ///< The first positions, which are kept too; 32 if unset.
  uint64_t memory_limit = 0;         ///< The bytes of host memory to plan for; 0 asks the system.
  WeightMode weights = WeightMode::packed;
  uint32_t draft_tokens = 12;  ///< The most draft tokens of a sequence in a step; 0 for none.
  std::vector<Tap> taps;
};

inline constexpr uint32_t max_step_rows = 65536;
inline constexpr uint32_t max_draft_tokens = 64;
inline constexpr uint32_t min_cache_states = 6;
inline constexpr uint32_t max_cache_states = 1U << 20;

/// Above this, f32 cannot tell one position from the next.
inline constexpr uint32_t max_context = 1U << 24;

/// Fills in each default, and fails if a value is out of range.
ModelOptions resolve_options(ModelOptions options, uint32_t model_context);

}  // namespace tenon
