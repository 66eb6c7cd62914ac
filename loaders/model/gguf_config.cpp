#include "loaders/model/gguf_config.hpp"

#include <array>
#include <cmath>

#include "core/support/error.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/family_table.hpp"
#include "loaders/model/gguf_keys.hpp"
#include "loaders/model/gguf_rope.hpp"

namespace tenon {
namespace {

const StoredTensor* find_tensor(const GgufFile& file, std::string_view name) {
  const auto tensor = std::ranges::find(file.tensors(), name, &StoredTensor::name);
  return tensor == file.tensors().end() ? nullptr : &*tensor;
}

GgufFamily read_family(const GgufMetadata& metadata) {
  const ConfigReader general = ConfigReader::from_gguf(metadata, "general.");
  if (general.text("type").value_or("model") != "model") {
    general.refuse("type", "this file is not a model, so give the model that it goes with");
  }
  constexpr std::string_view rotated = "prism.hadamard.version";
  if (metadata.find<int64_t>(rotated)) {
    fail(ErrorKind::unsupported, "{} has {}; there is no support for rotated weights",
         metadata.source(), rotated);
  }
  return choose(general, "architecture", general.required_text("architecture"), gguf_families(),
                &GgufFamily::architecture);
}

uint32_t read_vocabulary(const GgufFile& file) {
  const StoredTensor* embedding = find_tensor(file, "token_embd.weight");
  if (embedding == nullptr || embedding->shape.size() != 2 || embedding->shape[0] == 0 ||
      embedding->shape[0] > max_width) {
    fail(ErrorKind::invalid_file, "{} lacks the matrix token_embd.weight, of 1 to {} rows",
         file.metadata().source(), max_width);
  }
  return static_cast<uint32_t>(embedding->shape[0]);
}

/// A size that is the same in all layers, or is given for each.
std::vector<uint32_t> per_layer(const ConfigReader& settings, std::string_view key, uint32_t blocks,
                                uint32_t max, uint32_t fallback) {
  if (settings.is_list(key)) return *settings.integers(key, blocks, 1, max);
  const uint32_t size =
      fallback > 0 && !settings.has(key) ? fallback : settings.required_integer(key, 1, max);
  return std::vector<uint32_t>(blocks, size);
}

/// Which layers a pattern marks. It is a flag per layer, or a period whose last layer is left out.
std::vector<bool> read_pattern(const ConfigReader& settings, std::string_view key,
                               uint32_t blocks) {
  if (settings.is_list(key)) return *settings.flags(key, blocks);
  std::vector<bool> marked(blocks, true);
  if (const uint32_t period = settings.integer(key, 0, max_layers).value_or(0)) {
    for (uint32_t layer = period - 1; layer < blocks; layer += period) marked[layer] = false;
  }
  return marked;
}

std::vector<uint32_t> read_windows(const ConfigReader& settings, uint32_t blocks) {
  const uint32_t window =
      settings.integer("attention.sliding_window", 0, max_positions).value_or(0);
  if (window == 0) return {};
  std::vector<uint32_t> windows;
  for (const bool slides : read_pattern(settings, "attention.sliding_window_pattern", blocks)) {
    windows.push_back(slides ? window : 0);
  }
  return windows;
}

/// `suffix` is "_swa" for the sliding layers.
uint32_t read_head_dim(const ConfigReader& settings, std::string_view suffix, uint32_t fallback) {
  const std::string key = fmt::format("attention.key_length{}", suffix);
  const uint32_t size =
      settings.integer(spelling(settings, key), 1, max_head_dim).value_or(fallback);
  const std::string value_key = fmt::format("attention.value_length{}", suffix);
  if (settings.integer(value_key, 1, max_head_dim).value_or(size) != size) {
    settings.refuse(value_key, "there is no support for keys and values of different sizes");
  }
  return size;
}

void read_heads(const ConfigReader& settings, uint32_t blocks, ModelConfig& model) {
  model.heads = settings.required_integer("attention.head_count", 1, max_heads);
  const bool stated = settings.has(spelling(settings, "attention.key_length"));
  model.head_dim =
      read_head_dim(settings, "", stated ? 0 : default_head_dim(model, settings.source()));
  if (!model.windows.empty()) {
    model.sliding = HeadConfig{.head_dim = read_head_dim(settings, "_swa", model.head_dim)};
  }
  constexpr std::string_view key = "attention.head_count_kv";
  const std::vector<uint32_t> kv_heads = per_layer(settings, key, blocks, max_heads, model.heads);
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    uint32_t& common = model.window_of(layer) > 0 ? model.sliding->kv_heads : model.kv_heads;
    if (common != 0 && common != kv_heads[layer]) {
      settings.refuse(key, "there is no support for layers of one type that differ");
    }
    common = kv_heads[layer];
  }
  if (model.kv_heads == 0) model.kv_heads = kv_heads.front();
}

/// Gemma's files leave the scale out. Only the 27B models, which have these numbers of layers, do
/// not take it from the size of a head.
float read_attention_scale(const ConfigReader& settings, const ModelConfig& model) {
  const bool is_27b = (model.family == "gemma2" && model.layers == 46) ||
                      (model.family == "gemma3" && model.layers == 62);
  const float stated = optional_factor(settings, "attention.scale");
  if (stated > 0 || !is_27b) return stated;
  return std::sqrt(static_cast<float>(model.heads) / static_cast<float>(model.hidden));
}

/// Early files leave an expert's width to the shape of its tensors.
uint32_t read_width(const GgufFile& file, const ConfigReader& settings, std::string_view key,
                    std::string_view down, uint32_t fallback) {
  if (const auto stated = settings.integer(key, 1, max_width)) return *stated;
  const StoredTensor* tensor = find_tensor(file, down);
  if (tensor == nullptr || tensor->shape.empty()) return fallback;
  return static_cast<uint32_t>(std::clamp<uint64_t>(tensor->shape.back(), 1, max_width));
}

ExpertConfig read_experts(const GgufFile& file, const ConfigReader& settings,
                          uint32_t feed_forward) {
  if (!settings.knows("expert_count")) return {};
  ExpertConfig experts{.count = settings.required_integer("expert_count", 0, max_experts)};
  if (experts.count == 0) return {};
  experts.chosen = settings.required_integer("expert_used_count", 1, experts.count);
  experts.width = read_width(file, settings, "expert_feed_forward_length",
                             "blk.0.ffn_down_exps.weight", feed_forward);
  if (constexpr std::string_view key = "expert_shared_feed_forward_length"; settings.knows(key)) {
    experts.shared_width =
        read_width(file, settings, key, "blk.0.ffn_down_shexp.weight", feed_forward);
  }
  experts.normalizes = settings.flag(spelling(settings, "expert_weights_norm")).value_or(true);
  experts.swiglu_limit = optional_factor(settings, "swiglu_clamp");
  if (experts.swiglu_limit > 0) experts.swiglu_slope = 1.702F;  // gpt-oss's, which has no key.
  return experts;
}

DeltaConfig read_delta(const ConfigReader& settings, uint32_t blocks) {
  constexpr std::string_view listed = "attention.recurrent_layers";
  DeltaConfig delta{.tiled = settings.flag("ssm.v_head_reordered").value_or(true)};
  delta.layers = settings.has(listed) ? *settings.flags(listed, blocks)
                                      : read_pattern(settings, "full_attention_interval", blocks);
  delta.key_heads = settings.required_integer("ssm.group_count", 1, max_heads);
  delta.value_heads = settings.required_integer("ssm.time_step_rank", 1, max_heads);
  delta.key_dim = settings.required_integer("ssm.state_size", 1, max_head_dim);
  const uint32_t values =
      settings.required_integer("ssm.inner_size", 1, delta.value_heads * max_head_dim);
  if (values % delta.value_heads != 0) {
    settings.reject("ssm.inner_size", "a multiple of ssm.time_step_rank");
  }
  delta.value_dim = values / delta.value_heads;
  delta.taps = settings.required_integer("ssm.conv_kernel", 2, max_taps);
  return delta;
}

void read_gemma4(const GgufFile& file, const ConfigReader& settings, ModelConfig& model) {
  model.layer_input =
      settings.required_integer("embedding_length_per_layer_input", 0, max_head_dim);
  model.borrowing_layers =
      settings.required_integer("attention.shared_kv_layers", 0, model.layers - 1);
  uint32_t full = 0;
  while (model.window_of(full) > 0) ++full;
  model.keys_are_values = find_tensor(file, fmt::format("blk.{}.attn_k.weight", full)) != nullptr &&
                          find_tensor(file, fmt::format("blk.{}.attn_v.weight", full)) == nullptr;
}

/// Only our own files say whether to normalize. Most published embedding models do.
std::optional<EmbeddingConfig> read_pooling(const ConfigReader& settings) {
  using enum EmbeddingConfig::Pooling;
  constexpr std::array kinds{mean, first, last};
  const uint32_t type = settings.integer("pooling_type", 0, UINT32_MAX).value_or(0);
  if (type > kinds.size()) settings.refuse("pooling_type", "there is no support for rerankers");
  if (type == 0) return std::nullopt;
  return EmbeddingConfig{kinds[type - 1],
                         settings.flag(spelling(settings, "pooling_normalize")).value_or(true)};
}

/// With no pooling named, it is pooled as a folder with none is.
void read_encoder(const GgufFile& file, const ConfigReader& settings, ModelConfig& model) {
  if (settings.flag("attention.causal") == true) {
    settings.refuse("attention.causal", "there is no support for BERT as a decoder");
  }
  model.is_encoder = true;
  model.token_types = ConfigReader::from_gguf(file.metadata(), "tokenizer.ggml.")
                          .required_integer("token_type_count", 1, max_width);
  if (!model.embedding) model.embedding = EmbeddingConfig{.normalizes = false};
}

/// Ollama's Gemma 3 files, which alone lack `rope.freq_base`, misstate two settings. Its own
/// runtime tells the models by their layers: the 1B has no cap on its logits, and the larger ones
/// stretch the RoPE of their global layers by 8.
void correct_ollama_gemma3(const ConfigReader& settings, ModelConfig& model) {
  if (settings.mentions("rope.freq_base") || model.windows.empty()) return;
  if (model.layers == 26) model.logit_cap = 0;
  const bool is_larger = model.layers == 34 || model.layers == 48 || model.layers == 62;
  if (is_larger && !settings.has("rope.scaling.type") && !settings.has("rope.scaling.factor")) {
    model.rope.scaling = RopeConfig::Scaling::linear;
    model.rope.factor = 8;
  }
}

}  // namespace

GgufConfig read_gguf_config(const GgufFile& file) {
  const GgufFamily family = read_family(file.metadata());
  const ConfigReader settings = with_defaults(
      ConfigReader::from_gguf(file.metadata(), fmt::format("{}.", family.architecture)),
      family.defaults);
  refuse_unsupported_keys(settings);

  ModelConfig model{.family = std::string(family.family), .activation = family.activation};
  const uint32_t blocks = settings.required_integer("block_count", 1, max_layers);
  model.layers = blocks - settings.integer("nextn_predict_layers", 0, blocks - 1).value_or(0);
  model.vocabulary = read_vocabulary(file);
  model.context = settings.required_integer("context_length", 1, max_positions);
  model.hidden = settings.required_integer("embedding_length", 1, max_width);
  const std::vector<uint32_t> widths =
      per_layer(settings, "feed_forward_length", blocks, max_width,
                settings.integer("expert_feed_forward_length", 0, max_width).value_or(0));
  model.feed_forward = widths.front();
  model.borrowing_feed_forward = widths.back();
  model.embedding = read_pooling(settings);
  if (settings.knows("attention.causal")) read_encoder(file, settings, model);
  model.windows = read_windows(settings, blocks);
  read_heads(settings, blocks, model);
  model.experts = read_experts(file, settings, model.feed_forward);
  if (settings.knows("full_attention_interval")) model.delta = read_delta(settings, blocks);
  if (settings.knows("attention.shared_kv_layers")) read_gemma4(file, settings, model);

  constexpr std::string_view layer_norm = "attention.layer_norm_epsilon";
  model.norm_epsilon = static_cast<float>(settings.required_number(
      settings.knows(layer_norm) ? layer_norm : "attention.layer_norm_rms_epsilon", min_epsilon,
      1));
  model.attention_scale = read_attention_scale(settings, model);
  model.attention_cap = optional_factor(settings, "attn_logit_softcapping");
  model.logit_cap = optional_factor(settings, "final_logit_softcapping");
  model.qkv_limit = optional_factor(settings, "attention.clamp_kqv");

  const bool rotary = family.rope != GgufFamily::Rope::none;
  if (rotary)
    read_gguf_rope(file, settings, family.rope == GgufFamily::Rope::adjacent_pairs, model);
  if (model.family == "gemma3") correct_ollama_gemma3(settings, model);
  if (!model.is_encoder && settings.flag("attention.causal") == false) {
    make_bidirectional(settings, "attention.causal", model);
  }
  finish_config(model, rotary, settings.source());
  refuse_unread_keys(settings);
  return {std::move(model), blocks};
}

}  // namespace tenon
