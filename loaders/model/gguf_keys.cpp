#include "loaders/model/gguf_keys.hpp"

#include <algorithm>
#include <array>

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

// Each is refused only in the families that do not read it.
constexpr auto unsupported_gguf_keys = std::to_array<ConfigReader::Unsupported>({
    {"expert_count", "0", "mixtures of experts"},
    {"expert_gating_func", "1", "experts that are not scored by a softmax"},
    {"expert_weights_scale", "1", "rescaled experts"},
    {"attention.scale", "0", "rescaled attention scores"},
    {"attention.max_alibi_bias", "0", "ALiBi"},
    {"attention.clamp_kqv", "0", "clamped queries, keys and values"},
    {"attention.rope_pattern", "null", "layers without RoPE"},
    {"attn_logit_softcapping", "0", "capped attention scores"},
    {"final_logit_softcapping", "0", "capped logits"},
    {"rope.dimension_sections", "null", "RoPE over several position axes"},
    {"rope.scaling.alpha", "0", "dynamic RoPE scaling"},
    {"rope.scaling.yarn_ext_factor", "1", "partial YaRN extrapolation"},
    {"rope.scaling.extrapolation_factor", "1", "partial YaRN extrapolation"},
    {"rope.freq_scale", "1", "this form of RoPE scaling"},
    {"embedding_scale", "1", "rescaled embeddings"},
    {"residual_scale", "1", "rescaled residuals"},
    {"logit_scale", "1", "rescaled logits"},
    {"use_parallel_residual", "false", "attention in parallel with the MLP"},
});

constexpr auto harmless_keys = std::to_array<std::string_view>({
    // Descriptions.
    "classifier.output_labels",
    "rope.scaling.finetuned",
    "tensor_data_layout",
    // The tensors say as much, and one that has no place or the wrong shape is an error.
    "expert_shared_count",
    "expert_shared_feed_forward_length",
    "leading_dense_block_count",
    "vocab_size",
    // Text has the same position on all of RoPE's axes.
    "mrope_sections",
    "rope.mrope_interleaved",
    "rope.mrope_section",
    "rope.section_order",
    // These are read if the model has what they describe: a kind of norm, a window, experts,
    // pooling, a classifier, or a type of RoPE scaling. llama.cpp too passes over them otherwise.
    "attention.key_length_swa",
    "attention.layer_norm_epsilon",
    "attention.layer_norm_rms_epsilon",
    "attention.sliding_window_pattern",
    "attention.value_length_swa",
    "classifier.activation",
    "classifier.pooling_type",
    "expert_group_used_count",
    "expert_used_count",
    "expert_weights_norm",
    "full_attention_interval",
    "pooling_normalize",
    "rope.dimension_count_swa",
    "rope.dimension_sections",
    "rope.freq_base_swa",
    "rope.scale_linear",
    "rope.scaling.factor",
    "rope.scaling.original_context_length",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_log_multiplier",
    "rope.scaling.yarn_truncate",
});

/// Ollama keeps the settings of a model's image and audio encoders in the same file.
bool is_of_another_modality(std::string_view key) {
  return key.starts_with("vision.") || key.starts_with("audio.") || key.starts_with("mm.") ||
         key.ends_with("_token_id");
}

bool is_harmless(std::string_view key) {
  return is_of_another_modality(key) || std::ranges::count(harmless_keys, key) > 0;
}

}  // namespace

void refuse_unsupported_keys(const ConfigReader& settings) {
  settings.refuse_any(not_honoured(settings, unsupported_gguf_keys));
  if (!settings.was_read("expert_group_count") &&
      settings.integer("expert_group_count", 0, UINT32_MAX).value_or(0) > 1) {
    settings.refuse("expert_group_count", "there is no support for routing by groups of experts");
  }
}

void refuse_unread_keys(const ConfigReader& settings) {
  for (const std::string& key : settings.unread_keys()) {
    if (is_harmless(key)) continue;
    settings.refuse(key,
                    "this release knows no such setting for the architecture, and ignoring it "
                    "could give wrong results; update Tenon, or get another file of the model");
  }
}

}  // namespace tenon
