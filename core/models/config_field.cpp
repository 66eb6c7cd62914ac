#include "core/models/config_field.hpp"

#include <algorithm>

namespace tenon {

bool ConfigMember::operator==(const ConfigMember& other) const {
  ModelConfig config;
  return in(config) == other.in(config);
}

void add_or_replace(ConfigFields& fields, const ConfigField& field) {
  const auto same = std::ranges::find(fields, field.member, &ConfigField::member);
  if (same == fields.end()) {
    fields.push_back(field);
  } else {
    *same = field;
  }
}

ConfigFields transformer_fields() {
  using C = ModelConfig;
  return {
      {&C::vocabulary, {"vocab_size"}, derived, valid_width},
      {&C::context, {"max_position_embeddings"}, {"context_length"}, {1, max_positions}},
      {&C::layers, {"num_hidden_layers", 32}, {"block_count"}, {1, max_layers}},
      {&C::hidden, {"hidden_size", 4096}, {"embedding_length"}, valid_width},
      {&C::heads, {"num_attention_heads", 32}, {"attention.head_count"}, valid_heads},
      {&C::feed_forward, nullable("intermediate_size"), derived, valid_width},
      {&C::norm_epsilon,
       {"rms_norm_eps", 1e-6},
       {"attention.layer_norm_rms_epsilon"},
       {min_epsilon, 1}},
      {&C::activation, {"hidden_act", "silu"}, always("silu")},
  };
}

ConfigFields decoder_fields() {
  ConfigFields fields = transformer_fields();
  fields.push_back({&ModelConfig::kv_heads, nullable("num_key_value_heads"), derived, valid_heads});
  fields.push_back({&ModelConfig::head_dim, nullable("head_dim"), derived, valid_head_dim});
  return fields;
}

ConfigFields moe_fields() {
  return {
      top_k_field("num_experts_per_tok"),
      {&ExpertConfig::width, derived, nullable("expert_feed_forward_length"), valid_width},
      {&ExpertConfig::norm_topk_prob, always(true), {"expert_weights_norm", true}},
  };
}

ConfigField top_k_field(std::string_view hf_key) {
  const auto all_experts = [](const ModelConfig& config) { return config.experts.count; };
  return {&ExpertConfig::top_k, {hf_key}, {"expert_used_count"}, {.min = 1, .max_of = all_experts}};
}

ConfigField layer_norm_epsilon_field(ConfigKey hf) {
  return {&ModelConfig::norm_epsilon, hf, {"attention.layer_norm_epsilon"}, {min_epsilon, 1}};
}

ConfigField expert_width_field() {
  return {&ExpertConfig::width, nullable("moe_intermediate_size"),
          nullable("expert_feed_forward_length"), valid_width};
}

ConfigField shared_expert_field() {
  return {&ExpertConfig::shared_width, nullable("shared_expert_intermediate_size"),
          nullable("expert_shared_feed_forward_length"), valid_width};
}

ConfigField norm_topk_prob_field(bool gguf_default) {
  return {&ExpertConfig::norm_topk_prob,
          {"norm_topk_prob", false},
          {"expert_weights_norm", gguf_default}};
}

ConfigField dense_layers_field(std::string_view hf_key, int hf_default) {
  return {&ExpertConfig::dense_layers,
          {hf_key, hf_default},
          {"leading_dense_block_count", 0},
          {0, max_layers}};
}

ConfigField scoring_field(int scoring) {
  return {&ExpertConfig::scoring, always(scoring), always(scoring), {0, TENON_SCORE_SQRT_SOFTPLUS}};
}

ConfigFields sigmoid_moe_fields() {
  using C = ExpertConfig;
  return {
      top_k_field("num_experts_per_tok"),
      expert_width_field(),
      scoring_field(TENON_SCORE_SIGMOID),
      {&C::has_shared_gate, always(false), always(false)},
      {&C::norm_topk_prob, {"norm_topk_prob", true}, {"expert_weights_norm", false}},
      {&C::scale, {"routed_scaling_factor", 1}, {"expert_weights_scale", 1}, valid_factor},
      {&C::groups, {"n_group", 1}, {"expert_group_count", 1}, {0, max_experts}},
      {&C::kept_groups, {"topk_group", 1}, {"expert_group_used_count", 1}, {0, max_experts}},
  };
}

}  // namespace tenon
