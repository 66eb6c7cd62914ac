#include "segment.hpp"

#include <algorithm>

#include <tenon/plugin/node.hpp>

#include "ops/ops.hpp"
#include "weight.hpp"

namespace tenon::gpu {
namespace {

NodeWeight describe(const tenon_node& node, uint32_t index) {
  const tenon_weight_desc* desc = node.weight_descs[index];
  if (desc == nullptr) return {};
  const Packing packing(*desc);
  NodeWeight described{desc->rows, desc->columns, packing.format(), packing.spans(),
                       desc->column_order != nullptr};
  if (node.weights != nullptr) {
    const Weight& weight = *plugin::weight_of<Weight>(node, index);
    described.panels = weight.panels();
    described.floats = weight.floats();
    described.order = weight.order();
  }
  return described;
}

}  // namespace

Node::Node(const tenon_node& node)
    : op(&find_op(node.op)),
      inputs(node.inputs, node.inputs + node.input_count),
      outputs(node.outputs, node.outputs + node.output_count) {
  plugin::expect_f32_operands(node);
  plugin::expect_known_constants(node);
  std::copy_n(static_cast<const std::byte*>(node.attributes), op->attribute_bytes,
              attribute_bytes.begin());
  for (uint32_t index = 0; index < node.weight_count; ++index) {
    weights.push_back(describe(node, index));
  }
  const tenon_pool_desc* desc = node.pool_desc;
  if (desc == nullptr) return;
  if (op->is_recurrent && !is_recurrent(*desc)) {
    plugin::refuse(std::string("no kernel for a state of format ") + desc->format);
  }
  if (node.pool != nullptr) pool = &plugin::from_handle<Pool>(node.pool);
  pool_group = desc->group;
  pool_heads = desc->heads;
  pool_head_dim = desc->head_dim;
  pool_bits = op->is_recurrent ? 32 : element_bits(*desc);
}

DeviceMatrix Node::matrix(size_t index) const {
  const NodeWeight& weight = weights[index];
  const Address bias = index + 1 < weights.size() ? weights[index + 1].floats : 0;
  return {weight.panels, {bias}, {weight.order}, weight.spans};
}

Segment::Segment(const tenon_segment& segment, const tenon_limits& bounds) : limits(bounds) {
  for (const tenon_node* node : std::span(segment.nodes, segment.node_count)) {
    nodes.emplace_back(*node);
    if (node->pool_desc != nullptr) page_groups = std::max(page_groups, node->pool_desc->group + 1);
  }
  for (const auto& [value, address, buffer] : std::span(segment.bindings, segment.binding_count)) {
    bindings[value] = buffer != nullptr ? plugin::from_handle<Buffer>(buffer).memory.address() : 0;
  }
}

}  // namespace tenon::gpu
