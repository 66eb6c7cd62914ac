#include "loaders/model/hf_config.hpp"

#include <array>
#include <cmath>
#include <initializer_list>

#include "loaders/model/common_config.hpp"
#include "loaders/model/family_table.hpp"
#include "loaders/model/hf_layers.hpp"
#include "loaders/model/hf_rope.hpp"

namespace tenon {
namespace {

// Each is refused only in the families that do not declare it.
constexpr auto unsupported = std::to_array<ConfigReader::Unsupported>({
    {"n_routed_experts", "0", "mixtures of experts"},
    {"is_encoder_decoder", "false", "encoder-decoder models"},
    {"add_cross_attention", "false", "cross-attention"},
    {"scale_attn_weights", "true", "unscaled attention scores"},
    {"scale_attn_by_inverse_layer_idx", "false", "attention scores scaled by layer"},
    {"attn_logit_softcapping", "null", "capped attention scores"},
    {"final_logit_softcapping", "null", "capped logits"},
    {"clip_qkv", "null", "clamped queries, keys and values"},
    {"per_layer_config", "{}", "layers that differ in their settings"},
    {"attention_chunk_size", "null", "chunked attention"},
    {"transformers_weights", R"("model.safetensors")", "weights under another file name"},
    // Other families have these. transformers ignores them in ours, but a model's own code or
    // llama.cpp's converter may not.
    {"alibi", "false", "ALiBi"},
    {"no_rope_layers", "[]", "layers without RoPE"},
    {"attention_multiplier", "null", "rescaled attention scores"},
    {"embedding_multiplier", "1", "rescaled embeddings"},
    {"scale_emb", "1", "rescaled embeddings"},
    {"residual_multiplier", "1", "rescaled residuals"},
    {"scale_depth", "null", "rescaled residuals"},
    {"logit_scale", "1", "rescaled logits"},
    {"logits_scaling", "1", "rescaled logits"},
    {"scoring_func", R"("softmax")", "experts that are not scored by a softmax"},
    {"routed_scaling_factor", "1", "rescaled experts"},
    {"n_group", "1", "routing by groups of experts"},
});

// A family that declares either name takes both.
constexpr auto expert_counts = std::to_array<ConfigReader::Unsupported>({
    {"num_experts", "0", "mixtures of experts"},
    {"num_local_experts", "0", "mixtures of experts"},
});

struct ActivationName {
  std::string_view name;
  ModelConfig::Activation activation;
};

constexpr auto activations = std::to_array<ActivationName>({
    {"silu", ModelConfig::Activation::silu},
    {"swish", ModelConfig::Activation::silu},
    {"gelu", ModelConfig::Activation::gelu_erf},
    {"gelu_python", ModelConfig::Activation::gelu_erf},
    {"gelu_accurate", ModelConfig::Activation::gelu_tanh},
    {"gelu_python_tanh", ModelConfig::Activation::gelu_tanh},
    {"gelu_new", ModelConfig::Activation::gelu_tanh},
    {"gelu_fast", ModelConfig::Activation::gelu_tanh},
    {"gelu_pytorch_tanh", ModelConfig::Activation::gelu_tanh},
});

using Spellings = std::initializer_list<std::string_view>;

/// The family's name for a setting, or an empty one if it has no such setting.
std::string_view own_key(const ConfigReader& settings, Spellings keys) {
  const auto* key = std::ranges::find_if(keys, [&](auto name) { return settings.knows(name); });
  return key == keys.end() ? "" : *key;
}

/// For these, transformers lets one name stand in for the other.
uint32_t read_size(const ConfigReader& settings, Spellings keys, uint32_t min, uint32_t max) {
  const auto* key = std::ranges::find_if(keys, [&](auto name) { return settings.mentions(name); });
  return settings.required_integer(key == keys.end() ? own_key(settings, keys) : *key, min, max);
}

std::optional<uint32_t> own_size(const ConfigReader& settings, Spellings keys, uint32_t max) {
  const std::string_view key = own_key(settings, keys);
  return key.empty() ? std::nullopt : settings.integer(key, 1, max);
}

void read_shape(const ConfigReader& settings, ModelConfig& model) {
  model.vocabulary = settings.required_integer("vocab_size", 1, max_width);
  model.context = read_size(settings, {"max_position_embeddings", "n_positions"}, 1, max_positions);
  model.layers = read_size(settings, {"num_hidden_layers", "n_layer"}, 1, max_layers);
  model.hidden = read_size(settings, {"hidden_size", "n_embd"}, 1, max_width);
  model.heads = read_size(settings, {"num_attention_heads", "n_head"}, 1, max_heads);
  model.feed_forward =
      own_size(settings, {"intermediate_size", "n_inner"}, max_width).value_or(4 * model.hidden);
  model.kv_heads = own_size(settings, {"num_key_value_heads"}, max_heads).value_or(model.heads);
  const auto head_dim = own_size(settings, {"head_dim"}, max_head_dim);
  model.head_dim = head_dim ? *head_dim : default_head_dim(model, settings.source());
}

void read_arithmetic(const ConfigReader& settings, ModelConfig& model) {
  model.norm_epsilon = static_cast<float>(settings.required_number(
      own_key(settings, {"rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps"}), min_epsilon, 1));
  const std::string_view key =
      own_key(settings, {"hidden_act", "hidden_activation", "activation_function"});
  model.activation =
      choose(settings, key, settings.required_text(key), activations, &ActivationName::name)
          .activation;
  if (const float scalar = optional_factor(settings, "query_pre_attn_scalar"); scalar > 0) {
    model.attention_scale = 1 / std::sqrt(scalar);
  }
  model.attention_cap = optional_factor(settings, "attn_logit_softcapping");
  model.logit_cap = optional_factor(settings, "final_logit_softcapping");
  model.qkv_limit = optional_factor(settings, "clip_qkv");
}

/// Which layers have the experts is left to the tensors.
ExpertConfig read_experts(const ConfigReader& settings, uint32_t feed_forward) {
  const Spellings count_keys{"num_local_experts", "num_experts"};
  if (own_key(settings, count_keys).empty()) {
    settings.refuse_any(expert_counts);
    return {};
  }
  if (settings.knows("enable_moe_block") && settings.flag("enable_moe_block") != true) return {};
  ExpertConfig experts{.count = read_size(settings, count_keys, 0, max_experts)};
  if (experts.count == 0) return {};
  experts.chosen = settings.required_integer(
      own_key(settings, {"num_experts_per_tok", "top_k_experts"}), 1, experts.count);
  experts.width = own_size(settings, {"moe_intermediate_size"}, max_width).value_or(feed_forward);
  experts.shared_width =
      own_size(settings, {"shared_expert_intermediate_size"}, max_width).value_or(0);
  experts.normalizes = !settings.knows("norm_topk_prob") || settings.flag("norm_topk_prob") == true;
  if (settings.knows("swiglu_limit")) {
    const auto factor = [&](std::string_view key) {
      return static_cast<float>(settings.required_number(key, min_factor, max_factor));
    };
    experts.swiglu_limit = factor("swiglu_limit");
    experts.swiglu_slope = factor("swiglu_alpha");
  }
  return experts;
}

/// Gemma 4's "vision" lets only an image's tokens see each other, and so leaves text causal.
void refuse_bidirectional(const ConfigReader& outer, const ConfigReader& settings) {
  if (outer.equals("model_type", R"("paligemma")")) {
    outer.refuse("model_type", "there is no support for its bidirectional attention over a prompt");
  }
  constexpr std::string_view key = "use_bidirectional_attention";
  if (settings.has(key) && !settings.equals(key, "false") && !settings.equals(key, R"("vision")")) {
    settings.refuse(key, "there is no support for bidirectional attention");
  }
}

/// Its pooling is what sentence-transformers gives a model that names none.
void read_encoder(const ConfigReader& settings, ModelConfig& model) {
  static constexpr auto variants = std::to_array<ConfigReader::Unsupported>({
      {"is_decoder", "false", "BERT as a decoder"},
      {"position_embedding_type", R"("absolute")", "relative positions"},
  });
  settings.refuse_any(variants);
  model.is_encoder = true;
  model.token_types = settings.required_integer("type_vocab_size", 1, max_width);
  model.embedding = EmbeddingConfig{.normalizes = false};
}

/// Wrappers have kept this setting at either level, and differ in its default.
std::optional<bool> read_tied(const ConfigReader& outer, const ConfigReader& text) {
  constexpr std::string_view key = "tie_word_embeddings";
  if (!outer.has("text_config")) return text.flag(key) == true;
  if (!outer.has(key) && !(text.mentions(key) && text.has(key))) return std::nullopt;
  return outer.flag(key) == true || (text.mentions(key) && text.flag(key) == true);
}

std::vector<BiasRule> read_biases(const ConfigReader& settings) {
  std::vector<BiasRule> rules{{"attention_bias", {"query", "key", "value", "attention_output"}},
                              {"qkv_bias", {"query", "key", "value"}},
                              {"mlp_bias", {"gate", "up", "down"}}};
  std::erase_if(rules, [&](const BiasRule& rule) { return !settings.knows(rule.key); });
  for (BiasRule& rule : rules) rule.expected = settings.flag(rule.key) == true;
  return rules;
}

}  // namespace

HfConfig read_hf_config(const std::filesystem::path& path,
                        const std::optional<EmbeddingConfig>& embedding) {
  const ConfigReader outer = ConfigReader::from_json_file(path);
  const ConfigReader inner = outer.object("text_config").value_or(outer);
  const HfFamily family = choose(inner, "model_type", inner.required_text("model_type"),
                                 hf_families(), &HfFamily::model_type);
  const ConfigReader text = with_defaults(inner, family.defaults);
  with_defaults(outer, family.defaults).refuse_any(unsupported);
  text.refuse_any(unsupported);
  refuse_bidirectional(outer, text);

  ModelConfig model{.family = std::string(family.family)};
  read_shape(text, model);
  read_arithmetic(text, model);
  model.experts = read_experts(text, model.feed_forward);
  read_hf_layers(text, model);
  if (text.knows("type_vocab_size")) read_encoder(text, model);
  if (embedding) model.embedding = embedding;
  for (const ConfigReader& level : {outer, text}) {
    if (level.flag("is_causal") == false) make_bidirectional(level, "is_causal", model);
  }
  const bool rotary = text.knows("rope_theta");
  if (rotary) read_hf_rope(text, model);
  finish_config(model, rotary, text.source());
  return {std::move(model), read_tied(outer, text), read_biases(text)};
}

}  // namespace tenon
