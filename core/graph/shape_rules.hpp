// Shape checking and shape inference, with one rule for each row of the table in ops.cpp.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/graph/node.hpp"

namespace tenon {

class Graph;

/// What the graph must create for a node.
struct NodeShapes {
  std::vector<ValueInfo> outputs;
  std::optional<PoolShape> state;  ///< The pool of an op with recurrent state.
};

/// Runs the rule of the node's op. Fails, naming the node, unless it is well formed.
NodeShapes infer_shapes(const Graph& graph, const Node& node);

/// Fails as `invalid_argument`, naming the node and the rule, unless it holds.
void expect_of(const Node& node, bool holds, std::string_view rule);

namespace shapes {

ShapeRule embed, select_rows, argmax, norm, linear, lora, activation, elementwise, mul, rope;
ShapeRule moe_route, moe_route_2, moe_experts, moe_combine;
ShapeRule kv_write, attention, causal_conv1d, gated_delta, selective_scan;
ShapeRule linear_by_head, concat, sum, softmax, mix;
ShapeRule latent_write, latent_attention, indexer, compress;

}  // namespace shapes
}  // namespace tenon
