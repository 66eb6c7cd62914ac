// How each op becomes kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "planner.hpp"

namespace tenon::gpu {

using PlanFunction = void(Planner& planner, const Node& node);
using InputFormsFunction = Forms(const Node& node);  ///< Of its first input.
using TableFunction = std::vector<uint64_t>(const Node& node);

struct Op {
  std::string_view name;
  PlanFunction* plan;  ///< Refuses a node that its kernels cannot do.
  size_t attribute_bytes = 0;
  InputFormsFunction* input_forms = [](const Node& /*node*/) { return Forms(Form::f32); };
  TableFunction* tabulate = nullptr;  ///< For more weights than a kernel's arguments can hold.
  bool is_recurrent = false;
  bool is_latent = false;
};

/// Refuses an op that has no kernel.
const Op& find_op(std::string_view name);

/// The number of thread blocks that hold this many threads.
uint32_t blocks_for(uint64_t threads);

PlanFunction plan_embed, plan_select_rows, plan_supply_rows, plan_argmax, plan_norm,
    plan_activation, plan_add, plan_mul, plan_concat, plan_rope;
PlanFunction plan_linear, plan_linear_by_head, plan_lora, plan_route, plan_sigmoid_route,
    plan_experts, plan_combine;
PlanFunction plan_kv_write, plan_attention, plan_convolution, plan_gated_delta, plan_selective_scan;
PlanFunction plan_latent_write, plan_latent_attention;

inline bool is_attention(const Node& node) { return node.op->plan == plan_attention; }

/// What a rope node of either revision rotates by.
Rotations rotations_of(const Node& node);

/// Plans the current norm or rope node in one launch with all up to the next kv_write, if those
/// only prepare heads. Returns false if not.
bool plan_heads(Planner& planner);

InputFormsFunction input_forms_of_linear, input_forms_of_experts;
TableFunction tabulate_adapters, tabulate_experts, tabulate_heads;

}  // namespace tenon::gpu
