#include "ops/ops.hpp"

#include <algorithm>
#include <string>

#include "sizes.hpp"

namespace tenon::gpu {

const Op& find_op(std::string_view name) {
  static constexpr Op ops[] = {
      {TENON_OP_EMBED, plan_embed, sizeof(tenon_embed_attributes)},
      {TENON_OP_SELECT_ROWS, plan_select_rows},
      {TENON_OP_SUPPLY_ROWS, plan_supply_rows, sizeof(tenon_supply_rows_attributes)},
      {TENON_OP_ARGMAX, plan_argmax},
      {TENON_OP_NORM, plan_norm, sizeof(tenon_norm_attributes)},
      {.name = TENON_OP_LINEAR, .plan = plan_linear, .input_forms = input_forms_of_linear},
      {.name = TENON_OP_LINEAR_2, .plan = plan_linear_by_head, .tabulate = tabulate_heads},
      {.name = TENON_OP_LORA, .plan = plan_lora, .tabulate = tabulate_adapters},
      {TENON_OP_ACTIVATION, plan_activation, sizeof(tenon_activation_attributes)},
      {TENON_OP_ADD, plan_add},
      {TENON_OP_MUL, plan_mul},
      {TENON_OP_MUL_2, plan_mul},
      {TENON_OP_CONCAT, plan_concat, sizeof(tenon_concat_attributes)},
      {TENON_OP_ROPE, plan_rope, sizeof(tenon_rope_attributes)},
      {TENON_OP_ROPE_2, plan_rope, sizeof(tenon_rope_attributes)},
      {TENON_OP_KV_WRITE, plan_kv_write},
      {TENON_OP_ATTENTION, plan_attention, sizeof(tenon_attention_attributes)},
      {TENON_OP_ATTENTION_2, plan_attention, sizeof(tenon_attention_attributes)},
      {.name = TENON_OP_LATENT_WRITE, .plan = plan_latent_write, .is_latent = true},
      {.name = TENON_OP_LATENT_ATTENTION,
       .plan = plan_latent_attention,
       .attribute_bytes = sizeof(tenon_latent_attention_attributes),
       .is_latent = true},
      {TENON_OP_MOE_ROUTE, plan_route, sizeof(tenon_moe_route_attributes)},
      {TENON_OP_MOE_ROUTE_2, plan_sigmoid_route, sizeof(tenon_moe_route_2_attributes)},
      {TENON_OP_MOE_EXPERTS, plan_experts, sizeof(tenon_moe_experts_attributes),
       input_forms_of_experts, tabulate_experts},
      {TENON_OP_MOE_EXPERTS_2, plan_experts, sizeof(tenon_moe_experts_attributes),
       input_forms_of_experts, tabulate_experts},
      {TENON_OP_MOE_COMBINE, plan_combine},
      {.name = TENON_OP_CAUSAL_CONV1D,
       .plan = plan_convolution,
       .attribute_bytes = sizeof(tenon_causal_conv1d_attributes),
       .is_recurrent = true},
      {.name = TENON_OP_GATED_DELTA,
       .plan = plan_gated_delta,
       .attribute_bytes = sizeof(tenon_gated_delta_attributes),
       .is_recurrent = true},
      {.name = TENON_OP_SELECTIVE_SCAN,
       .plan = plan_selective_scan,
       .attribute_bytes = sizeof(tenon_selective_scan_attributes),
       .is_recurrent = true},
  };
  const Op* found = std::ranges::find(ops, name, &Op::name);
  if (found == std::end(ops)) plugin::refuse("no kernel for " + std::string(name));
  return *found;
}

uint32_t blocks_for(uint64_t threads) { return divide_up(narrowed(threads), block_threads); }

}  // namespace tenon::gpu
