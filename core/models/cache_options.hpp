#pragma once

#include <cstdint>

#include <tenon/abi/pool.h>

namespace tenon {

/// How a model's attention layers keep their keys and values.
struct CacheOptions {
  const char* format = TENON_STATE_KV_F16;

  /// KV cache eviction, as in StreamingLLM: a full-attention layer sees only the `leading` first
  /// positions and the `window` latest. A sliding-window layer keeps its own. 0 evicts nothing.
  uint32_t window = 0;
  uint32_t leading = 0;

  /// The longest sequence that will be run, or 0 if that is unknown. A graph has LongRoPE's long
  /// factors, beside the short ones, only if this exceeds the original context.
  uint32_t context = 0;
};

}  // namespace tenon
