#include "core/graph/node.hpp"

#include <array>

namespace tenon {
namespace {

constexpr std::string_view without_revision(std::string_view op) {
  return op.substr(0, op.find('/'));
}

}  // namespace

std::string_view Node::op_name() const { return without_revision(op); }

uint32_t Node::weight_use(size_t slot) const {
  const std::string_view which = op;
  if (which == TENON_OP_EMBED) return TENON_USE_LOOKUP;
  if (which == TENON_OP_LORA) return TENON_USE_ADAPTER;
  const bool has_products = which == TENON_OP_LINEAR || which == TENON_OP_MOE_EXPERTS;
  return has_products && slot % 2 == 0 ? TENON_USE_PRODUCT : TENON_USE_VECTOR;
}

bool Node::has_matrix(size_t slot) const {
  return weights[slot] && weight_use(slot) != TENON_USE_VECTOR;
}

std::span<const std::string_view> op_names() {
  static constexpr auto names = [] {
    auto ops = std::to_array<std::string_view>(
        {TENON_OP_EMBED, TENON_OP_SELECT_ROWS, TENON_OP_NORM, TENON_OP_LINEAR, TENON_OP_LORA,
         TENON_OP_ACTIVATION, TENON_OP_ADD, TENON_OP_MUL, TENON_OP_ROPE, TENON_OP_KV_WRITE,
         TENON_OP_ATTENTION, TENON_OP_MOE_ROUTE, TENON_OP_MOE_EXPERTS, TENON_OP_MOE_COMBINE,
         TENON_OP_CAUSAL_CONV1D, TENON_OP_GATED_DELTA});
    for (std::string_view& op : ops) op = without_revision(op);
    return ops;
  }();
  return names;
}

}  // namespace tenon
