#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/graph/graph.hpp"
#include "core/runtime/device.hpp"
#include "core/support/token.hpp"

namespace tenon {

struct Divergence {
  std::string node;  ///< "layers.3.attention".
  std::string op;
  std::string detail;  ///< The row, its error and the limit, as a phrase.
};

struct DivergenceReport {
  size_t nodes = 0;    ///< In the graph.
  size_t checked = 0;  ///< Those that ran on the plugin, up to the first that diverged.
  std::optional<Divergence> first;
};

/// Runs `tokens` through a model's graph on the reference, and gives each
/// node that the plugin accepts the inputs that it had there. So errors do not pile up, and the
/// first node that is named is itself at fault. A few dozen tokens are enough.
///
/// Fails as `unsupported` if the plugin accepts no node.
DivergenceReport find_divergence(const Graph& graph, std::span<const TokenId> tokens,
                                 const DeviceRef& plugin, const DeviceRef& reference);

}  // namespace tenon
