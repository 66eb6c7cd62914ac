#pragma once

#include "core/graph/graph.hpp"
#include "core/runtime/device.hpp"

namespace tenon::conformance {

/// Offers each of a graph's nodes again and again, each time with one name or constant replaced by
/// one from a future ABI. Fails if the device accepts any: it would then answer wrongly.
void expect_unknowns_refused(const Graph& graph, const tenon_limits& limits,
                             const DeviceRef& subject);

}  // namespace tenon::conformance
