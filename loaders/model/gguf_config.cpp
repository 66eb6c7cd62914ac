#include "loaders/model/gguf_config.hpp"

#include <array>

#include "core/models/encoder.hpp"
#include "core/support/error.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/model/family_lookup.hpp"
#include "loaders/model/gguf_keys.hpp"
#include "loaders/model/gguf_pooling.hpp"
#include "loaders/model/gguf_rope.hpp"
#include "loaders/model/scorings.hpp"

namespace tenon {
namespace {

const StoredTensor* find_tensor(const GgufFile& file, std::string_view name) {
  const auto tensor = std::ranges::find(file.tensors(), name, &StoredTensor::name);
  return tensor == file.tensors().end() ? nullptr : &*tensor;
}

GgufMatch read_architecture(const GgufMetadata& metadata) {
  const ConfigReader general = ConfigReader::from_gguf(metadata, "general.");
  if (general.text("type").value_or("model") != "model") {
    general.refuse("type", "this file is not a model, so give the model that it goes with");
  }
  constexpr std::string_view rotated = "prism.hadamard.version";
  if (metadata.find<int64_t>(rotated)) {
    fail(ErrorKind::unsupported, "{} has {}; there is no support for rotated weights",
         metadata.source(), rotated);
  }
  return match_architecture(general);
}

void read_fields(const GgufFile& file, const ConfigReader& settings, const ConfigFields& fields,
                 ModelConfig& model) {
  for (const ConfigField& field : fields) {
    const ConfigKey& key = field.gguf;
    if (is_whole_key(key.name)) {
      // Only this key is converted, since the lists beside it hold the whole vocabulary.
      read_field(ConfigReader::from_gguf_key(file.metadata(), key.name), field, key, model);
    } else {
      read_field(settings, field, key, model);
    }
  }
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

/// A size that is the same in all layers, or is given for each. In a hybrid, a layer may have 0.
std::vector<uint32_t> per_layer(const ConfigReader& settings, std::string_view key, bool is_hybrid,
                                uint32_t max, uint32_t fallback) {
  const uint32_t blocks = read_block_count(settings);
  const uint32_t min = is_hybrid ? 0 : 1;
  if (settings.is_list(key)) return *settings.integers(key, blocks, min, max);
  const uint32_t size =
      fallback > 0 && !settings.has(key) ? fallback : settings.required_integer(key, min, max);
  return std::vector<uint32_t>(blocks, size);
}

uint32_t first_nonzero(std::span<const uint32_t> sizes, uint32_t fallback) {
  const auto found = std::ranges::find_if(sizes, std::identity());
  return found != sizes.end() ? *found : fallback;
}

std::vector<uint32_t> read_windows(const ConfigReader& settings) {
  const uint32_t window =
      settings.integer("attention.sliding_window", 0, max_positions).value_or(0);
  if (window == 0) return {};
  std::vector<uint32_t> windows;
  for (const bool slides : read_layer_mask(settings, "attention.sliding_window_pattern")) {
    windows.push_back(slides ? window : 0);
  }
  return windows;
}

/// `suffix` is "_swa" for the sliding layers.
uint32_t read_head_dim(const ConfigReader& settings, std::string_view suffix, uint32_t fallback) {
  const std::string key = fmt::format("attention.key_length{}", suffix);
  const uint32_t size = settings.integer(key, 1, max_head_dim).value_or(fallback);
  const std::string value_key = fmt::format("attention.value_length{}", suffix);
  if (settings.integer(value_key, 1, max_head_dim).value_or(size) != size) {
    settings.refuse(value_key, "there is no support for keys and values of different sizes");
  }
  return size;
}

void read_heads(const ConfigReader& settings, bool is_hybrid, ModelConfig& model) {
  if (model.latent_dim != 0) {  // Its family reads the other sizes.
    model.head_dim = settings.required_integer("rope.dimension_count", 1, max_head_dim);
    model.kv_heads = 1;
    return;
  }
  const bool stated = settings.has("attention.key_length");
  model.head_dim =
      read_head_dim(settings, "", stated ? 0 : default_head_dim(model, settings.source()));
  if (!model.windows.empty()) {
    model.sliding = HeadConfig{.head_dim = read_head_dim(settings, "_swa", model.head_dim)};
  }
  constexpr std::string_view key = "attention.head_count_kv";
  const std::vector<uint32_t> kv_heads =
      per_layer(settings, key, is_hybrid, max_heads, model.heads);
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    if (is_hybrid) model.recurrent.push_back(kv_heads[layer] == 0);
    if (kv_heads[layer] == 0) {
      if (!model.windows.empty()) model.windows[layer] = 0;
      continue;
    }
    uint32_t& common = model.window_of(layer) > 0 ? model.sliding->kv_heads : model.kv_heads;
    if (common != 0 && common != kv_heads[layer]) {
      settings.refuse(key, "there is no support for layers of one type that differ");
    }
    common = kv_heads[layer];
  }
  if (model.kv_heads == 0) model.kv_heads = first_nonzero(kv_heads, model.heads);
}

/// Early files leave an expert's width to the shape of its down matrix.
uint32_t width_of(const GgufFile& file, std::string_view down, uint32_t fallback) {
  const StoredTensor* tensor = find_tensor(file, down);
  if (tensor == nullptr || tensor->shape.empty()) return fallback;
  return static_cast<uint32_t>(std::clamp<uint64_t>(tensor->shape.back(), 1, max_width));
}

/// `may_choose` is for an architecture that several routers share.
void read_scoring(const ConfigReader& settings, bool may_choose, ExpertConfig& experts) {
  constexpr std::string_view key = "expert_gating_func";
  const auto stated = settings.integer(key, 0, UINT32_MAX);
  if (!stated) return;
  const auto* found = std::ranges::find(scoring_names, *stated, &ScoringName::in_gguf);
  if (may_choose && found != scoring_names.end()) experts.scoring = found - scoring_names.begin();
  if (found == &scoring_names[experts.scoring]) return;
  settings.refuse(key, fmt::format("this family scores its experts by {}",
                                   scoring_names[experts.scoring].in_json));
}

void read_experts(const GgufFile& file, const ConfigReader& settings, const ConfigFields& fields,
                  ModelConfig& model) {
  ExpertConfig& experts = model.experts;
  experts.count = settings.required_integer("expert_count", 0, max_experts);
  if (experts.count == 0) return;
  read_fields(file, settings, fields, model);
  const ConfigMember scoring(&ExpertConfig::scoring);
  const auto field = std::ranges::find(fields, scoring, &ConfigField::member);
  read_scoring(settings, field != fields.end() && is_derived(field->gguf), experts);
  if (experts.width == 0) {
    experts.width = width_of(file, "blk.0.ffn_down_exps.weight", model.feed_forward);
  }
  const ConfigMember shared_width(&ExpertConfig::shared_width);
  if (experts.shared_width == 0 &&
      std::ranges::count(fields, shared_width, &ConfigField::member) > 0) {
    experts.shared_width = width_of(file, "blk.0.ffn_down_shexp.weight",
                                    experts.has_shared_gate ? model.feed_forward : 0);
  }
}

}  // namespace

GgufConfig read_gguf_config(const GgufFile& file) {
  const auto [family, architecture] = read_architecture(file.metadata());
  const ConfigReader settings =
      ConfigReader::from_gguf(file.metadata(), fmt::format("{}.", architecture.name))
          .with_defaults(family.gguf.defaults);

  ModelConfig model{.family = std::string(family.name)};
  read_fields(file, settings, family.fields, model);
  const uint32_t blocks = read_block_count(settings);
  model.layers = blocks - settings.integer("nextn_predict_layers", 0, blocks - 1).value_or(0);
  model.vocabulary = read_vocabulary(file);
  const uint32_t expert_width =
      settings.integer("expert_feed_forward_length", 0, max_width).value_or(0);
  model.feed_forward = first_nonzero(
      per_layer(settings, "feed_forward_length", architecture.is_hybrid, max_width, expert_width),
      0);
  model.is_encoder = architecture.is_encoder;
  model.embedding = read_gguf_pooling(file, settings, model.is_encoder);
  model.windows = read_windows(settings);
  if (model.is_encoder) centre_windows(model);
  read_heads(settings, architecture.is_hybrid, model);
  if (architecture.has_experts) read_experts(file, settings, family.expert_fields, model);
  if (family.has_rope) read_gguf_rope(file, settings, family.gguf, model);
  if (family.gguf.read != nullptr) family.gguf.read(settings, model);

  refuse_unsupported_keys(settings);
  constexpr std::string_view causal = "attention.causal";
  if (settings.flag(causal) == model.is_encoder) {
    if (model.is_encoder) settings.refuse(causal, "there is no support for it as a decoder");
    make_bidirectional(settings, causal, model);
  }
  finish_config(model, family.has_rope, settings.source());
  refuse_unread_keys(settings);
  return {std::move(model), blocks};
}

}  // namespace tenon
