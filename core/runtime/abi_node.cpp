#include "core/runtime/abi_node.hpp"

#include <utility>

namespace tenon {
namespace {

std::vector<tenon_operand> describe(const Graph& graph, std::span<const Operand> operands) {
  std::vector<tenon_operand> described;
  described.reserve(operands.size());
  for (const Operand& operand : operands) {
    const ValueInfo& value = graph.values()[operand.value];
    described.push_back({TENON_TYPE_F32, operand.value, static_cast<uint32_t>(value.rows),
                         value.columns, operand.first_column, operand.columns});
  }
  return described;
}

const void* address_of(const Node::Attributes& attributes) {
  if (std::holds_alternative<std::monostate>(attributes)) return nullptr;
  return std::visit([](const auto& held) -> const void* { return &held; }, attributes);
}

}  // namespace

std::vector<tenon_weight_desc> describe_weights(const Graph& graph) {
  std::vector<tenon_weight_desc> described;
  described.reserve(graph.weights().size());
  for (const Tensor& tensor : graph.weights()) {
    const auto& [group, scales, order] = tensor.grouping;
    described.push_back({.size = sizeof(tenon_weight_desc),
                         .uses = 0,
                         .name = tensor.name.c_str(),
                         .encoding = tensor.encoding->abi_name,
                         .rows = tensor.rows,
                         .columns = tensor.columns,
                         .row_bytes = tensor.row_bytes(),
                         .group_columns = group,
                         .scale_encoding = scales != nullptr ? scales->abi_name : nullptr,
                         .column_order = order ? order->data() : nullptr});
  }
  return described;
}

void add_uses(const Node& node, std::span<tenon_weight_desc> weights) {
  for (size_t slot = 0; slot < node.weights.size(); ++slot) {
    if (node.weights[slot]) weights[*node.weights[slot]].uses |= node.weight_use(slot);
  }
}

tenon_pool_desc describe_pool(const PoolShape& shape) {
  return {sizeof(tenon_pool_desc), shape.format, shape.heads,
          shape.head_dim,          shape.group,  shape.stride};
}

AbiNode::AbiNode(const Graph& graph, const Node& node, std::span<const tenon_weight_desc> weights)
    : inputs_(describe(graph, node.inputs)), outputs_(describe(graph, node.outputs)) {
  for (const std::optional<WeightId>& weight : node.weights) {
    weight_descs_.push_back(weight ? &weights[*weight] : nullptr);
  }
  if (node.pool) pool_desc_ = describe_pool(graph.pools()[*node.pool]);
  node_ = {.size = sizeof(tenon_node),
           .op = node.op->abi_name,
           .name = node.name.c_str(),
           .attributes = address_of(node.attributes),
           .input_count = static_cast<uint32_t>(inputs_.size()),
           .output_count = static_cast<uint32_t>(outputs_.size()),
           .inputs = inputs_.data(),
           .outputs = outputs_.data(),
           .weight_count = static_cast<uint32_t>(weight_descs_.size()),
           .weight_descs = weight_descs_.data(),
           .weights = nullptr,
           .pool_desc = node.pool ? &pool_desc_ : nullptr,
           .pool = nullptr};
}

void AbiNode::attach(std::vector<tenon_weight*> weights, tenon_pool* pool) {
  weights_ = std::move(weights);
  node_.weights = weights_.data();
  node_.pool = pool;
}

}  // namespace tenon
