// Estimates of what a request will take, made before it takes it. They choose its lane among the
// workers, and what is charged to the memory account.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/server/jobs/generation.hpp"

namespace tenon::server {

struct Cost {
  uint64_t work = 0;           ///< As the bytes of text that take as long to tokenize.
  uint64_t scratch_bytes = 0;  ///< While it is done.
};

struct GenerationCost {
  Cost format;  ///< Compiling its tools and schema. Zero if it has neither.
  Cost prompts;
  uint64_t held_bytes = 0;  ///< Its inputs, and then their tokens.
  uint64_t media = 0;       ///< The TENON_MEDIA_ kinds among them.
};

Cost cost_of_reading(size_t body_bytes);

/// Throws a 400 if libtenon would build trees that are out of proportion to the body.
GenerationCost cost_of(const Generation& generation, size_t body_bytes);

/// What libtenon charges for one choice while it runs: its tokens, and its sampler's tables.
constexpr uint64_t sequence_bytes(uint64_t prompt_tokens, uint64_t sampled_vocabulary) {
  return (8 << 10) + 8 * prompt_tokens + sampled_vocabulary / 8;
}

/// An event that waits to be sent: itself, and its share of a whole reply's text.
uint64_t backlog_bytes(const Event& event);

/// Of turning a backlog into a whole reply.
constexpr uint64_t work_of_writing(uint64_t backlog_bytes) { return backlog_bytes / 16; }

}  // namespace tenon::server
