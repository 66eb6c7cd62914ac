#pragma once

#include <array>
#include <cstdint>

#include "core/engine/cache/page_pool.hpp"

namespace tenon {

struct EngineStats {
  uint32_t waiting = 0;
  uint32_t running = 0;
  std::array<PageCounts, max_page_groups> pages{};

  uint64_t prompt_tokens = 0;  ///< Of the requests that have started.
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;  ///< Of the drafted ones.
  uint64_t preemptions = 0;
  uint64_t steps = 0;
  uint64_t encoded_images = 0;
  uint64_t encoder_bytes = 0;
};

}  // namespace tenon
