// LFM2, dense or with experts: most layers have a short convolution in place of attention.

#include "core/models/families/lfm2.hpp"

#include <algorithm>

#include "core/models/mlp.hpp"

namespace tenon {
namespace {

struct Lfm2Config {
  bool use_expert_bias = true;
};

Operand build(ModelBuilder& m) {
  const auto mixer = [&](Operand x, uint32_t layer) {
    if (m.config.is_recurrent(layer)) return short_convolution(m, x);
    return Mixed{m.attend(m.rope(m.qk_norm(m.project_heads(x))))};
  };
  const auto mlp = [&](Operand x) { return mlp_or_moe(m, x, {.routing_epsilon = 1e-6F}); };
  return build_layers(m, m.embed_tokens(), {mixer, mlp});
}

bool is_conv(const ConfigSource& file, const ModelConfig& /*config*/, uint32_t layer) {
  constexpr std::string_view key = "full_attn_idxs";
  const auto full = file.integers(key, file.length(key), 0, max_layers);
  return full && std::ranges::count(*full, layer) == 0;
}

/// The dense models state the width of an ungated MLP, from which theirs follows as in Llama's
/// code.
void derive_mlp_width(const ConfigSource& file, ModelConfig& config) {
  if (file.text("model_type") != "lfm2") return;
  uint64_t width = file.integer("block_ff_dim", 1, max_width).value_or(config.feed_forward);
  if (file.flag("block_auto_adjust_ff_dim") == true) {
    width = 2 * width / 3;
    if (const auto factor = file.number("block_ffn_dim_multiplier", min_factor, 64)) {
      const uint64_t multiple = file.required_integer("block_multiple_of", 1, max_width);
      width = (static_cast<uint64_t>(*factor * static_cast<double>(width)) + multiple - 1) /
              multiple * multiple;
    }
  }
  config.feed_forward = static_cast<uint32_t>(width);
}

void drop_unused_bias(Checkpoint& checkpoint) {
  if (checkpoint.config.own<Lfm2Config>().use_expert_bias) return;
  std::erase_if(checkpoint.tensors,
                [](const auto& entry) { return entry.first.ends_with(".selection.bias"); });
}

constexpr std::string_view dense_defaults = R"({
  "vocab_size": 65536, "max_position_embeddings": 128000, "hidden_size": 2560,
  "intermediate_size": 12288, "num_key_value_heads": 8, "rope_theta": 1e6,
  "tie_word_embeddings": true, "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1,
  "block_multiple_of": 256})";

constexpr std::string_view moe_defaults = R"({
  "hidden_size": 2048, "intermediate_size": 7168, "moe_intermediate_size": 1792, "num_experts": 32,
  "num_experts_per_tok": 4})";

}  // namespace

Mixed short_convolution(ModelBuilder& m, Operand x) {
  const uint32_t width = m.config.hidden;
  const Operand bcx = m.project("conv_input", x, 3 * width);
  const Operand gated =
      m.graph.mul("conv_input_gate", bcx.slice(0, width), bcx.slice(2 * width, width));
  return {
      m.graph.mul("conv_output_gate", m.convolve("conv_filter", gated), bcx.slice(width, width)),
      "conv_output"};
}

ModelFamily lfm_base(std::string_view name, Operand (*build_graph)(ModelBuilder&)) {
  using C = ModelConfig;
  ModelFamily family{name, build_graph};
  family.declare({&C::norm_epsilon,
                  {"norm_eps", 1e-5},
                  {"attention.layer_norm_rms_epsilon"},
                  {min_epsilon, 1}});
  family.declare({&C::activation, always("silu"), always("silu")});
  family.declare({&C::conv_kernel, {"conv_L_cache", 3}, {"shortconv.l_cache"}, {2, max_taps}});
  family.hf.biases = {attention_bias, {"conv_bias", {"conv_input", "conv_filter", "conv_output"}}};
  family.hf.tensors = {
      {"embedding_norm", "final_norm"},
      {"layers.#.operator_norm", "layers.#.attention_norm"},
      {"layers.#.ffn_norm", "layers.#.ffn_norm"},
      {"layers.#.conv.in_proj", "layers.#.conv_input"},
      {"layers.#.conv.conv", "layers.#.conv_filter", TensorForm::filter},
      {"layers.#.conv.out_proj", "layers.#.conv_output"},
      {"layers.#.feed_forward.w1", "layers.#.gate"},
      {"layers.#.feed_forward.w3", "layers.#.up"},
      {"layers.#.feed_forward.w2", "layers.#.down"},
  };
  family.gguf.tensors = {
      {"blk.#.shortconv.in_proj", "layers.#.conv_input"},
      {"blk.#.shortconv.conv", "layers.#.conv_filter", TensorForm::filter},
      {"blk.#.shortconv.out_proj", "layers.#.conv_output"},
  };
  return family;
}

ModelFamily lfm2_family() {
  using C = ExpertConfig;
  ModelFamily family = lfm_base("lfm2", build);
  family.expert_fields = sigmoid_moe_fields();
  family.declare_for_experts({&C::norm_topk_prob, {"norm_topk_prob", true}, always(true)});
  family.declare_for_experts({&C::scale, {"routed_scaling_factor", 1}, always(1), valid_factor});
  family.declare_for_experts({&C::groups, always(1), always(1), {1, 1}});
  family.declare_for_experts({&Lfm2Config::use_expert_bias, {"use_expert_bias", true}, derived});
  family.declare_for_experts(dense_layers_field("num_dense_layers", 2));

  constexpr LayerPattern hybrid{
      .type = LayerPattern::Type::conv, .includes = is_conv, .window_key = ""};
  family.hf.model_types = {{"lfm2", {dense_defaults}, hybrid},
                           {"lfm2_moe", {moe_defaults, dense_defaults}, hybrid, true}};
  family.hf.tensors.insert(
      family.hf.tensors.end(),
      {
          {"layers.#.self_attn.q_layernorm", "layers.#.query_norm"},
          {"layers.#.self_attn.k_layernorm", "layers.#.key_norm"},
          {"layers.#.self_attn.out_proj", "layers.#.attention_output"},
          {"layers.#.feed_forward.gate", "layers.#.router"},
          {"layers.#.feed_forward.expert", "layers.#.selection"},
          {"layers.#.feed_forward.experts.#.w1", "layers.#.experts.#.gate"},
          {"layers.#.feed_forward.experts.#.w3", "layers.#.experts.#.up"},
          {"layers.#.feed_forward.experts.#.w2", "layers.#.experts.#.down"},
          {"layers.#.feed_forward.experts.gate_up_proj", "layers.#.experts.gate_up",
           TensorForm::stack},
          {"layers.#.feed_forward.experts.down_proj", "layers.#.experts.down", TensorForm::stack},
      });
  family.hf.read = derive_mlp_width;
  family.hf.after_tensors = drop_unused_bias;

  family.gguf.architectures = {{.name = "lfm2", .is_hybrid = true},
                               {.name = "lfm2moe", .has_experts = true, .is_hybrid = true}};
  family.gguf.tensors.push_back({"token_embd_norm", "final_norm"});
  return family;
}

}  // namespace tenon
