#include "segment.hpp"

#include <algorithm>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/precision.hpp>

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
    described.points = weight.points();
  }
  return described;
}

/// A node with quantized weights is of the int8 class, which is exact on small integers. So its
/// FP8 weights may not be rounded to bf16.
void choose_forms(std::vector<NodeWeight>& weights, TensorCores tensor_cores) {
  const bool has_integers = std::ranges::any_of(weights, &NodeWeight::is_integer);
  for (NodeWeight& weight : weights) {
    const bool may_round =
        weight.format != Format::f32 && !(weight.format == Format::fp8 && has_integers);
    weight.form = weight.is_integer()                 ? Form::int8
                  : tensor_cores.in_bf16 && may_round ? Form::bf16
                                                      : Form::f32;
  }
}

}  // namespace

TensorCores::TensorCores(const Traits& traits, const tenon_limits& limits) {
  const bool has_them = traits.kernels != KernelSet::portable;
  in_bf16 = has_them && plugin::allows(limits, TENON_PRECISION_BF16);
  in_f16 = has_them && plugin::allows(limits, TENON_PRECISION_F16);
}

Node::Node(const tenon_node& node, TensorCores tensor_cores)
    : op(&find_op(node.op)),
      inputs(node.inputs, node.inputs + node.input_count),
      outputs(node.outputs, node.outputs + node.output_count) {
  plugin::expect_f32_operands(node);
  plugin::expect_known_constants(node, TENON_ACTIVATION_RELU_SQUARED);
  std::copy_n(static_cast<const std::byte*>(node.attributes), op->attribute_bytes,
              attribute_bytes.begin());
  for (uint32_t index = 0; index < node.weight_count; ++index) {
    weights.push_back(describe(node, index));
  }
  if (op->name != TENON_OP_EMBED) choose_forms(weights, tensor_cores);
  const tenon_pool_desc* desc = node.pool_desc;
  if (desc == nullptr) return;
  if (op->is_recurrent && !is_recurrent(*desc)) {
    plugin::refuse(std::string("no kernel for a state of format ") + desc->format);
  }
  if (node.pool != nullptr) pool = &plugin::from_handle<Pool>(node.pool);
  pool_group = desc->group;
  pool_heads = desc->heads;
  pool_head_dim = desc->head_dim;
  pool_bits = op->is_recurrent ? 32 : op->is_latent ? latent_bits(*desc) : element_bits(*desc);
  const bool is_allowed =
      pool_bits == 16 ? tensor_cores.in_f16 : pool_bits < 16 && tensor_cores.in_bf16;
  attends_by_mma = is_attention(*this) && is_allowed && pool_head_dim <= max_mma_head_dim &&
                   !has_relative_bias();
}

const char* Node::precision() const {
  const auto has = [&](Form form) {
    return std::ranges::count(weights, form, &NodeWeight::form) > 0;
  };
  if (has(Form::int8)) return TENON_PRECISION_INT8;
  if (has(Form::bf16) || (attends_by_mma && pool_bits < 16)) return TENON_PRECISION_BF16;
  return attends_by_mma ? TENON_PRECISION_F16 : TENON_PRECISION_F32;
}

DeviceMatrix Node::matrix(size_t index) const {
  const NodeWeight& weight = weights[index];
  const Address bias = index + 1 < weights.size() ? weights[index + 1].floats : 0;
  return {weight.panels, {bias}, {weight.order}, {weight.points}, weight.spans};
}

Segment::Segment(const tenon_segment& segment, const tenon_limits& bounds, const Traits& gpu)
    : limits{sizeof limits, bounds.rows, bounds.sequences, bounds.outputs, bounds.context},
      traits(gpu) {
  for (const tenon_node* node : std::span(segment.nodes, segment.node_count)) {
    nodes.emplace_back(*node, TensorCores(gpu, bounds));
    if (node->pool_desc != nullptr) page_groups = std::max(page_groups, node->pool_desc->group + 1);
  }
  for (const auto& [value, address, buffer] : std::span(segment.bindings, segment.binding_count)) {
    bindings[value] = buffer != nullptr ? plugin::from_handle<Buffer>(buffer).memory.address() : 0;
  }
}

}  // namespace tenon::gpu
