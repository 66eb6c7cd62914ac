#pragma once

#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/speed.hpp"

namespace tenon::cli {

/// Runs each part of a benchmark once more, timing each op, and sets that against the ceilings.
Json measure_profile(const BenchOptions& options, const ModelSession& loaded, SpeedMeter& meter);

/// As a table for each part.
void print_profile(const Json& profile);

}  // namespace tenon::cli
