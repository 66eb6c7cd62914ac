// Each op is defined by plain loops that compute in f64 and round each output once.

#include "ops.hpp"

#include <string>

#include "kernels.hpp"

namespace tenon::reference {

KernelFactory* factory_for(std::string_view op) {
  if (op == TENON_OP_EMBED) return embed;
  if (op == TENON_OP_SELECT_ROWS) return select_rows;
  if (op == TENON_OP_SUPPLY_ROWS) return supply_rows;
  if (op == TENON_OP_ARGMAX) return argmax;
  if (op == TENON_OP_NORM) return norm;
  if (op == TENON_OP_LINEAR) return linear;
  if (op == TENON_OP_LINEAR_2) return linear_by_head;
  if (op == TENON_OP_LORA) return lora;
  if (op == TENON_OP_ACTIVATION) return activation;
  if (op == TENON_OP_ADD) return add;
  if (op == TENON_OP_MUL || op == TENON_OP_MUL_2) return mul;
  if (op == TENON_OP_CONCAT) return concat;
  if (op == TENON_OP_SUM) return sum;
  if (op == TENON_OP_SOFTMAX) return softmax;
  if (op == TENON_OP_MIX) return mix;
  if (op == TENON_OP_ROPE || op == TENON_OP_ROPE_2 || op == TENON_OP_ROPE_3) return rope;
  if (op == TENON_OP_KV_WRITE) return kv_write;
  if (op == TENON_OP_ATTENTION || op == TENON_OP_ATTENTION_2 || op == TENON_OP_ATTENTION_3)
    return attention;
  if (op == TENON_OP_LATENT_WRITE) return latent_write;
  if (op == TENON_OP_LATENT_ATTENTION) return latent_attention;
  if (op == TENON_OP_INDEXER) return indexer;
  if (op == TENON_OP_MOE_ROUTE) return moe_route;
  if (op == TENON_OP_MOE_ROUTE_2) return scored_route;
  if (op == TENON_OP_MOE_EXPERTS || op == TENON_OP_MOE_EXPERTS_2 || op == TENON_OP_MOE_EXPERTS_3)
    return moe_experts;
  if (op == TENON_OP_MOE_COMBINE) return moe_combine;
  if (op == TENON_OP_CAUSAL_CONV1D) return causal_conv1d;
  if (op == TENON_OP_GATED_DELTA) return gated_delta;
  if (op == TENON_OP_SELECTIVE_SCAN) return selective_scan;
  if (op == TENON_OP_COMPRESS) return compress;
  plugin::refuse("no kernel for " + std::string(op));
}

}  // namespace tenon::reference
