#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/models/model_builder.hpp"

namespace tenon {

struct Inkling2Config {
  uint32_t padded_vocabulary = 0;  ///< The rows of the files' embedding and head.

  // In place of RoPE, each query has a few numbers, from which comes a bias for each distance.
  uint32_t relative_dim = 0;
  uint32_t relative_extent = 0;  ///< In full attention. In a sliding layer it is the window.

  // The largest L2 norms of a head.
  float head_clip = 0;
  float relative_clip = 0;

  // Past `log_scale_floor` tokens, full attention grows sharper.
  uint32_t log_scale_floor = 0;
  float log_scale_alpha = 0;

  uint32_t block_layers = 0;  ///< Whose results are summed into one source of attention residuals.
  float gate_cap = 0;
  float up_cap = 0;

  // The layers [loop_start, loop_end) run `passes` times. Without a loop, all are 0.
  uint32_t loop_start = 0;
  uint32_t loop_end = 0;
  uint32_t passes = 0;
  uint32_t gate_rank = 0;
};

/// What a looped layer takes a message for, in the order of the messages' queries.
inline constexpr std::array<std::string_view, 4> inkling2_messages{"query", "key", "value", "ffn"};

Operand build_inkling2(ModelBuilder& m);

}  // namespace tenon
