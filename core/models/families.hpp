#pragma once

#include "core/graph/program.hpp"
#include "core/models/cache_options.hpp"
#include "core/models/checkpoint.hpp"

namespace tenon {

/// The stage that takes a sequence's tokens.
inline constexpr StageId text_stage = 0;

/// Fails if a tensor or an adapter's target is missing, has the wrong shape, or is left unused.
Program build_program(const Checkpoint& checkpoint, const CacheOptions& cache = {});

}  // namespace tenon
