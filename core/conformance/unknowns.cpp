#include "core/conformance/unknowns.hpp"

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/runtime/abi_node.hpp"
#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

constexpr uint32_t unknown_constant = 999;

std::string later_revision(std::string_view name) { return std::string(name) + "999"; }

/// The attribute that chooses among the op's variants, or null.
uint32_t* variant_of(Node::Attributes& attributes) {
  if (auto* embed = std::get_if<tenon_embed_attributes>(&attributes)) return &embed->index;
  if (auto* rows = std::get_if<tenon_supply_rows_attributes>(&attributes)) return &rows->mode;
  if (auto* norm = std::get_if<tenon_norm_attributes>(&attributes)) return &norm->kind;
  if (auto* rope = std::get_if<tenon_rope_attributes>(&attributes)) return &rope->pairing;
  if (auto* rope = std::get_if<tenon_rope_3_attributes>(&attributes)) return &rope->rope.pairing;
  if (auto* route = std::get_if<tenon_moe_route_2_attributes>(&attributes)) return &route->scoring;
  if (auto* other = std::get_if<tenon_activation_attributes>(&attributes)) return &other->function;
  if (auto* experts = std::get_if<tenon_moe_experts_attributes>(&attributes)) {
    return &experts->activation.function;
  }
  if (auto* delta = std::get_if<tenon_gated_delta_attributes>(&attributes)) {
    return &delta->head_order;
  }
  return nullptr;
}

class UnknownsCheck {
 public:
  UnknownsCheck(const Graph& graph, const tenon_limits& limits, const DeviceRef& subject)
      : graph_(graph), limits_(limits), device_(subject), descs_(describe_weights(graph)) {
    for (const Node& node : graph.nodes()) add_uses(node, descs_);
  }

  void vary(const Node& node) {
    const AbiNode described(graph_, node, descs_);
    vary_op(described.get());
    vary_operands(described.get());
    vary_pool(described.get());
    vary_encodings(node);

    Node other = node;
    if (uint32_t* variant = variant_of(other.attributes)) {
      *variant = unknown_constant;
      offer(AbiNode(graph_, other, descs_).get(), "an unknown constant among its attributes");
    }
  }

 private:
  void offer(const tenon_node& node, std::string_view novelty) {
    if (device_.supports(node, limits_).precision) {
      fail(ErrorKind::backend, "it accepts {} with {}", node.name, novelty);
    }
  }

  void vary_op(tenon_node node) {
    for (const std::string& op : {later_revision(node.op), std::string("unheard_of/1")}) {
      node.op = op.c_str();
      offer(node, "the unknown op " + op);
    }
  }

  void vary_operands(tenon_node node) {
    std::vector<tenon_operand> operands(node.inputs, node.inputs + node.input_count);
    operands.insert(operands.end(), node.outputs, node.outputs + node.output_count);
    node.inputs = operands.data();
    node.outputs = operands.data() + node.input_count;
    for (tenon_operand& operand : operands) {
      operand.type = "unheard_of";
      offer(node, "an operand of an unknown type");
      operand.type = TENON_TYPE_F32;
    }
    for (tenon_operand& operand : operands) operand.rows = unknown_constant;
    offer(node, "an unknown kind of rows");
  }

  void vary_pool(tenon_node node) {
    if (node.pool_desc == nullptr) return;
    tenon_pool_desc desc = *node.pool_desc;
    const std::string format = later_revision(desc.format);
    desc.format = format.c_str();
    node.pool_desc = &desc;
    offer(node, "the unknown cache format " + format);
  }

  void vary_encodings(const Node& node) {
    for (size_t slot = 0; slot < node.weights.size(); ++slot) {
      if (!node.has_matrix(slot)) continue;
      std::vector<tenon_weight_desc> descs = descs_;
      tenon_weight_desc& desc = descs[*node.weights[slot]];
      const std::string encoding = later_revision(desc.encoding);
      desc.encoding = encoding.c_str();
      offer(AbiNode(graph_, node, descs).get(), "the unknown encoding " + encoding);
    }
  }

  const Graph& graph_;
  const tenon_limits& limits_;
  Device device_;
  std::vector<tenon_weight_desc> descs_;
};

}  // namespace

void expect_unknowns_refused(const Graph& graph, const tenon_limits& limits,
                             const DeviceRef& subject) {
  UnknownsCheck check(graph, limits, subject);
  for (const Node& node : graph.nodes()) check.vary(node);
}

}  // namespace tenon::conformance
