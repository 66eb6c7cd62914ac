// Qwen2-MoE: Qwen2 with routed experts and a shared one.

#include "core/models/decoder.hpp"
#include "core/models/families/qwen2.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

constexpr std::string_view defaults = R"({
  "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 5632,
  "num_attention_heads": 16, "num_key_value_heads": 16, "qkv_bias": true,
  "sliding_window_pattern": 2, "num_experts": 60, "num_experts_per_tok": 4,
  "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632})";

/// Its windows end at `max_window_layers`, where those of the other Qwens begin.
bool slides(const ConfigSource& file, const ModelConfig& config, uint32_t layer) {
  return !ends_period(file, "sliding_window_pattern", layer) &&
         !is_upper_layer(file, config, layer);
}

}  // namespace

ModelFamily qwen2_moe_family() {
  ModelFamily family{"qwen2_moe", build_llama};
  family.declare_for_experts(expert_width_field());
  family.declare_for_experts(shared_expert_field());
  family.declare_for_experts(norm_topk_prob_field(false));
  family.hf.model_types = {
      {.name = "qwen2_moe",
       .defaults = {defaults, qwen2_defaults},
       .layers = LayerPattern{.includes = slides, .enabled_by = "use_sliding_window"},
       .has_experts = true}};
  family.hf.tokenizer = qwen2_tokenizer;
  family.hf.biases = {{"qkv_bias", {"query", "key", "value"}}};
  family.gguf.architectures = {{.name = "qwen2moe", .has_experts = true}};
  return family;
}

}  // namespace tenon
