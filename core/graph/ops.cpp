#include "core/graph/ops.hpp"

#include <algorithm>
#include <vector>

#include <tenon/abi/ops.h>

#include "core/graph/costs.hpp"
#include "core/graph/shape_rules.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

using Uses = decltype(Op::weight_uses);
constexpr Uses lookup_table{TENON_USE_LOOKUP, TENON_USE_LOOKUP};
constexpr Uses matrices_and_biases{TENON_USE_PRODUCT, TENON_USE_VECTOR};
constexpr Uses lora_matrices{TENON_USE_ADAPTER, TENON_USE_ADAPTER};
constexpr Uses vectors{TENON_USE_VECTOR, TENON_USE_VECTOR};

// clang-format off
constexpr auto ops = std::to_array<Op>({
  // Name                  Shape check and inference  Cost                 Weights, traits
  {TENON_OP_EMBED,         shapes::embed,             costs::embed,        lookup_table},
  {TENON_OP_SELECT_ROWS,   shapes::select_rows,       costs::dense},
  {TENON_OP_SUPPLY_ROWS,   shapes::elementwise,       costs::dense},
  {TENON_OP_NORM,          shapes::norm,              costs::dense,        vectors, MoeRole::none,
                                                                           /*is_norm=*/true},
  {TENON_OP_LINEAR,        shapes::linear,            costs::dense,        matrices_and_biases},
  {TENON_OP_LINEAR_2,      shapes::linear_by_head,    costs::dense,        matrices_and_biases},
  {TENON_OP_LORA,          shapes::lora,              costs::lora,         lora_matrices},
  {TENON_OP_ACTIVATION,    shapes::activation,        costs::dense},
  {TENON_OP_ADD,           shapes::elementwise,       costs::dense},
  {TENON_OP_MUL,           shapes::mul,               costs::dense},
  {TENON_OP_MUL_2,         shapes::mul,               costs::dense},
  {TENON_OP_CONCAT,        shapes::concat,            costs::dense},
  {TENON_OP_SUM,           shapes::sum,               costs::dense},
  {TENON_OP_SOFTMAX,       shapes::softmax,           costs::dense},
  {TENON_OP_MIX,           shapes::mix,               costs::dense},
  {TENON_OP_ROPE,          shapes::rope,              costs::dense},
  {TENON_OP_ROPE_2,        shapes::rope,              costs::dense},
  {TENON_OP_ROPE_3,        shapes::rope,              costs::dense},
  {TENON_OP_KV_WRITE,      shapes::kv_write,          costs::kv_write},
  {TENON_OP_ATTENTION,     shapes::attention,         costs::attention},
  {TENON_OP_ATTENTION_2,   shapes::attention,         costs::attention},
  {TENON_OP_ATTENTION_3,   shapes::attention,         costs::attention},
  {TENON_OP_LATENT_WRITE,  shapes::latent_write,      costs::kv_write},
  {TENON_OP_LATENT_ATTENTION, shapes::latent_attention, costs::latent_attention},
  {TENON_OP_INDEXER,       shapes::indexer,           costs::indexer},
  {TENON_OP_MOE_ROUTE,     shapes::moe_route,         costs::dense,        vectors,
                                                                           MoeRole::router},
  {TENON_OP_MOE_ROUTE_2,   shapes::moe_route_2,       costs::dense,        vectors,
                                                                           MoeRole::router},
  {TENON_OP_MOE_EXPERTS,   shapes::moe_experts,       costs::moe_experts,  matrices_and_biases,
                                                                           MoeRole::experts},
  {TENON_OP_MOE_EXPERTS_2, shapes::moe_experts,       costs::moe_experts,  matrices_and_biases,
                                                                           MoeRole::experts},
  {TENON_OP_MOE_EXPERTS_3, shapes::moe_experts,       costs::moe_experts,  matrices_and_biases,
                                                                           MoeRole::experts},
  {TENON_OP_MOE_COMBINE,   shapes::moe_combine,       costs::dense,        vectors,
                                                                           MoeRole::combine},
  {TENON_OP_CAUSAL_CONV1D, shapes::causal_conv1d,     costs::causal_conv1d},
  {TENON_OP_GATED_DELTA,   shapes::gated_delta,       costs::gated_delta},
  {TENON_OP_SELECTIVE_SCAN, shapes::selective_scan,   costs::selective_scan},
  {TENON_OP_COMPRESS,      shapes::compress,          costs::compress},
  {TENON_OP_ARGMAX,        shapes::argmax,            costs::dense},
});
// clang-format on

}  // namespace

const Op& op_of(std::string_view abi_name) {
  const auto* found = std::ranges::find(ops, abi_name, &Op::abi_name);
  if (found == ops.end()) fail(ErrorKind::internal, "the table of ops has no {}", abi_name);
  return *found;
}

std::span<const std::string_view> op_names() {
  static const auto names = [] {
    std::vector<std::string_view> all;
    for (const Op& op : ops) {
      if (all.empty() || all.back() != op.name()) all.push_back(op.name());
    }
    return all;
  }();
  return names;
}

}  // namespace tenon
