#include "loaders/model/hf_config.hpp"

#include <array>

#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/model/family_lookup.hpp"
#include "loaders/model/hf_layers.hpp"
#include "loaders/model/hf_rope.hpp"
#include "loaders/model/pooling_config.hpp"
#include "loaders/model/scorings.hpp"

namespace tenon {
namespace {

// Each is refused only in the families that do not read it.
constexpr auto unsupported_settings = std::to_array<ConfigReader::Unsupported>({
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

// A model type that has experts takes either name.
constexpr auto expert_counts = std::to_array<ConfigReader::Unsupported>({
    {"num_experts", "0", "mixtures of experts"},
    {"num_local_experts", "0", "mixtures of experts"},
});

void read_fields(const ConfigReader& settings, const ConfigFields& fields, const HfFormat& format,
                 ModelConfig& model) {
  for (const ConfigField& field : fields) {
    ConfigKey key = field.hf;
    if (key.is_in_rope) continue;  // read_hf_rope() reads those.
    for (const auto& [name, alias] : format.aliases) {
      if (key.name == name && !settings.mentions(name) && settings.mentions(alias))
        key.name = alias;
    }
    read_field(settings, field, key, model);
  }
}

/// Fills in the sizes that a config may leave null, or that its family has no key for.
void derive_sizes(ModelConfig& model, std::string_view source) {
  if (model.feed_forward == 0) model.feed_forward = 4 * model.hidden;
  if (model.kv_heads == 0) model.kv_heads = model.heads;
  if (model.head_dim == 0) model.head_dim = default_head_dim(model, source);
}

/// Which layers have the experts is left to the tensors.
void read_experts(const ConfigReader& settings, const ModelFamily& family, ModelConfig& model) {
  const std::string_view enabled_by = family.hf.experts_enabled_by;
  if (!enabled_by.empty() && settings.flag(enabled_by) != true) return;
  std::string_view key = family.hf.expert_count_key;
  if (key.empty()) key = "num_experts";
  if (settings.mentions("num_local_experts")) {  // In transformers, this other name wins.
    settings.ignore(key);
    key = "num_local_experts";
  }
  model.experts.count = settings.required_integer(key, 0, max_experts);
  if (model.experts.count == 0) return;
  read_fields(settings, family.expert_fields, family.hf, model);
  if (model.experts.width == 0) model.experts.width = model.feed_forward;
}

void check_scoring(const ConfigReader& settings, const ExpertConfig& experts) {
  const std::string_view own = scoring_names[experts.scoring].in_json;
  if (experts.count == 0 || settings.text("scoring_func").value_or(std::string(own)) == own) return;
  settings.refuse("scoring_func", fmt::format("this family scores its experts by {}", own));
}

/// The value "vision" lets only an image's tokens see each other, and so leaves text causal.
void refuse_bidirectional(const ConfigReader& settings) {
  constexpr std::string_view key = "use_bidirectional_attention";
  if (settings.has(key) && !settings.equals(key, "false") && !settings.equals(key, R"("vision")")) {
    settings.refuse(key, "there is no support for bidirectional attention");
  }
}

/// Wrappers have kept this setting at either level, and differ in its default.
std::optional<bool> read_tied(const ConfigReader& outer, const ConfigReader& text) {
  constexpr std::string_view key = "tie_word_embeddings";
  if (!outer.has("text_config")) return text.flag(key) == true;
  if (!outer.has(key) && !(text.mentions(key) && text.has(key))) return std::nullopt;
  return outer.flag(key) == true || (text.mentions(key) && text.flag(key) == true);
}

std::vector<BiasRule> read_biases(const ConfigReader& settings, const HfFormat& format) {
  std::vector<BiasRule> rules;
  rules.reserve(format.biases.size());
  for (const BiasFlag& flag : format.biases)
    rules.push_back({flag, settings.flag(flag.key) == true});
  return rules;
}

}  // namespace

HfConfig read_hf_config(const std::filesystem::path& path,
                        const std::optional<EmbeddingConfig>& embedding) {
  const ConfigReader outer = ConfigReader::from_json_file(path);
  ConfigReader text = outer.object("text_config").value_or(outer);
  const auto [family, model_type] = match_model_type(text);
  for (const std::string_view json : model_type.defaults) text = text.with_defaults(json);
  for (const auto& [wrapper, reason] : family.hf.refused_wrappers) {
    if (outer.equals("model_type", fmt::format("\"{}\"", wrapper)))
      outer.refuse("model_type", reason);
  }

  ModelConfig model{.family = std::string(family.name),
                    .embedding = embedding,
                    .is_encoder = family.hf.is_encoder};
  if (model.is_encoder && !embedding) model.embedding = read_encoder_head(text);
  read_fields(text, family.fields, family.hf, model);
  derive_sizes(model, text.source());
  model_type.has_experts ? read_experts(text, family, model) : text.refuse_any(expert_counts);
  if (model_type.layers) read_layer_types(text, *model_type.layers, model);
  if (family.hf.read != nullptr) family.hf.read(text, model);
  check_scoring(text, model.experts);
  if (!model.is_encoder) refuse_bidirectional(text);

  const auto refused = not_honoured(text, unsupported_settings);
  for (const ConfigReader& level : {outer, text}) {
    level.refuse_any(refused);
    if (!model.is_encoder && level.flag("is_causal") == false)
      make_bidirectional(level, "is_causal", model);
  }
  if (family.has_rope) read_hf_rope(text, family, model);
  if (family.hf.after_rope != nullptr) family.hf.after_rope(text, model);
  finish_config(model, family.has_rope, text.source());
  return {std::move(model), read_tied(outer, text), read_biases(text, family.hf),
          text.integer("num_nextn_predict_layers", 0, max_layers).value_or(0)};
}

}  // namespace tenon
