#pragma once

#include <span>
#include <vector>

#include <tenon/abi/node.h>

#include "core/graph/graph.hpp"

namespace tenon {

/// The graph's weights as the ABI describes them, with no uses yet. They point into the graph.
std::vector<tenon_weight_desc> describe_weights(const Graph& graph);

/// Sets the TENON_USE_ flags that `node` needs in the descriptions of its weights.
void add_uses(const Node& node, std::span<tenon_weight_desc> weights);

tenon_pool_desc describe_pool(const PoolShape& shape);

/// A node as the ABI describes it, with the arrays that it points to.
class AbiNode {
 public:
  /// Borrows all three arguments.
  AbiNode(const Graph& graph, const Node& node, std::span<const tenon_weight_desc> weights);
  AbiNode(const AbiNode&) = delete;
  AbiNode& operator=(const AbiNode&) = delete;

  /// Adds what compiling needs: the device's weight for each of the node's slots, and its pool.
  void attach(std::vector<tenon_weight*> weights, tenon_pool* pool);

  const tenon_node& get() const { return node_; }

 private:
  std::vector<tenon_operand> inputs_;
  std::vector<tenon_operand> outputs_;
  std::vector<const tenon_weight_desc*> weight_descs_;
  std::vector<tenon_weight*> weights_;
  tenon_pool_desc pool_desc_{};
  tenon_node node_{};
};

}  // namespace tenon
