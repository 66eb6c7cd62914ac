#pragma once

#include <optional>

#include "core/graph/program.hpp"
#include "core/models/cache_options.hpp"
#include "core/models/checkpoint.hpp"

namespace tenon {

/// Two inputs of one column, which pick each row's LongRoPE factors: one holds 1, and the other 0.
struct LongRopeMasks {
  Operand is_short;
  Operand is_long;
};

struct ModelGraph {
  Graph graph;
  ValueId logits = 0;  ///< Readable after a step: output_columns() for each output row.
  std::optional<LongRopeMasks> long_rope_masks;  ///< If the graph has both sets of factors.
};

/// Fails if a tensor or an adapter's target is missing, has the wrong shape, or is left unused.
ModelGraph build_graph(const Checkpoint& checkpoint, const CacheOptions& cache = {});

/// The stage that takes a sequence's tokens.
inline constexpr StageId text_stage = 0;

Program build_program(const Checkpoint& checkpoint, const CacheOptions& cache = {});

}  // namespace tenon
