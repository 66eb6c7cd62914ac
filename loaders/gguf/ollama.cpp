#include "loaders/gguf/ollama.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/support/base64.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr const char* pre_tokenizer = "tokenizer.ggml.pre";

/// A file under translation. Settings are the keys under its architecture.
class Translation {
 public:
  Translation(GgufMetadata& keys, std::vector<StoredTensor>& tensors)
      : metadata(keys), tensors_(tensors), architecture_(text("general.architecture")) {}

  const std::string& architecture() const { return architecture_; }
  std::string key(std::string_view setting) const {
    return fmt::format("{}.{}", architecture_, setting);
  }

  std::string text(std::string_view whole_key) const {
    return std::string(metadata.find<std::string_view>(whole_key).value_or(""));
  }
  bool has(std::string_view setting) const { return metadata.contains(key(setting)); }
  bool is_list(std::string_view setting) const {
    return has(setting) && metadata.entries().find(key(setting))->second.is_array;
  }
  std::optional<double> number(std::string_view setting) const {
    return is_list(setting) ? std::nullopt : metadata.find<double>(key(setting));
  }

  void erase(std::string_view setting) { metadata.erase(key(setting)); }
  void rename(std::string_view setting, std::string_view to) {
    metadata.rename(key(setting), key(to));
  }

  void rename_architecture(const std::string& to) {
    std::vector<std::string> own;
    for (const auto& entry : metadata.entries()) {
      if (entry.first.starts_with(key(""))) own.push_back(entry.first);
    }
    for (const std::string& old : own) metadata.rename(old, to + old.substr(architecture_.size()));
    metadata.set_text("general.architecture", to);
    architecture_ = to;
  }

  /// Ollama writes "default" for any pattern that it does not recognise.
  bool lacks_pre_tokenizer() const {
    return text("tokenizer.ggml.model") == "gpt2" &&
           (text(pre_tokenizer).empty() || text(pre_tokenizer) == "default");
  }
  void supply_pre_tokenizer(std::string_view name) {
    if (lacks_pre_tokenizer()) metadata.set_text(pre_tokenizer, name);
  }

  // These go by whole parts of a name, between its dots.
  const StoredTensor* find_tensor(std::string_view part) const {
    const auto found = std::ranges::find_if(
        tensors_, [&](const StoredTensor& each) { return place_of(part, each) != npos; });
    return found == tensors_.end() ? nullptr : &*found;
  }
  void rename_tensors(std::string_view part, std::string_view to) {
    for (StoredTensor& tensor : tensors_) {
      if (const size_t at = place_of(part, tensor); at != npos)
        tensor.name.replace(at, part.size(), to);
    }
  }

  void drop_tensors(std::string_view prefix) {
    std::erase_if(tensors_,
                  [&](const StoredTensor& each) { return each.name.starts_with(prefix); });
  }

  void set_to_rows(std::string_view setting, std::string_view part) {
    const StoredTensor* matrix = find_tensor(part);
    if (matrix != nullptr && matrix->shape.size() == 2 && matrix->shape[0] <= UINT32_MAX)
      metadata.set(key(setting), static_cast<uint32_t>(matrix->shape[0]));
  }

  GgufMetadata& metadata;

 private:
  static constexpr size_t npos = std::string::npos;
  static size_t place_of(std::string_view part, const StoredTensor& tensor) {
    return fmt::format(".{}.", tensor.name).find(fmt::format(".{}.", part));
  }

  std::vector<StoredTensor>& tensors_;
  std::string architecture_;
};

void translate_llama(Translation& file) {
  // It takes RoPE's width from the hidden size, even where heads have a size of their own.
  if (file.has("attention.head_dim")) file.erase("rope.dimension_count");

  if (!file.lacks_pre_tokenizer()) return;
  constexpr size_t end_of_turn = 128'009;
  const auto tokens = file.metadata.find<std::vector<std::string_view>>("tokenizer.ggml.tokens");
  if (tokens && tokens->size() > end_of_turn && (*tokens)[end_of_turn] == "<|eot_id|>")
    file.supply_pre_tokenizer("llama-bpe");
}

void translate_embedding_gemma(Translation& file) {
  file.rename_architecture("gemma-embedding");
  file.erase("attention.causal");
  file.rename_tensors("dense.0", "dense_2");
  file.rename_tensors("dense.1", "dense_3");
  file.rename_tensors("norm", "output_norm");
}

/// Early files have a cap on the logits, which Gemma 3 lacks. None says that the 4B, 12B and 27B
/// scale the RoPE of their global layers by 8, so they are told by their layers.
void translate_gemma3(Translation& file) {
  if (file.find_tensor("dense.0") != nullptr) return translate_embedding_gemma(file);
  if (file.has("rope.freq_base") && !file.has("rope.local.freq_base")) return;
  const double layers = file.number("block_count").value_or(0);
  if (!file.has("rope.freq_base")) file.erase("final_logit_softcapping");
  if ((layers == 34 || layers == 48 || layers == 62) && !file.has("rope.scaling.factor")) {
    file.metadata.set_text(file.key("rope.scaling.type"), "linear");
    file.metadata.set(file.key("rope.scaling.factor"), 8);
  }
  if (file.metadata.contains("tokenizer.chat_template")) return;
  file.metadata.set_text("tokenizer.chat_template", R"jinja({{ bos_token }}
{%- for turn in messages %}
  {%- set speaker = {'user': 'user', 'assistant': 'model'}[turn.role] %}
  {%- if not speaker %}{{ raise_exception('Gemma 3 has no role ' ~ turn.role) }}{% endif %}
  {{- '<start_of_turn>' ~ speaker ~ '\n' ~ turn.content | trim ~ '<end_of_turn>\n' }}
{%- endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt }})jinja");
}

void translate_gemma4(Translation& file) {
  if (file.text("tokenizer.ggml.model") == "llama" && file.text(pre_tokenizer) == "gemma4")
    file.metadata.set_text("tokenizer.ggml.model", "gemma4");
  file.rename_tensors("ffn_gate_inp.per_expert_scale", "ffn_down_exps.scale");
}

void translate_gpt_oss(Translation& file) {
  if (const StoredTensor* joined = file.find_tensor("ffn_gate_up_exps")) {
    fail(ErrorKind::unsupported,
         "{} has {} in the layout of Ollama's first gpt-oss files; pull the model again",
         file.metadata.source(), joined->name);
  }
  file.rename_architecture("gpt-oss");
  if (!file.has("rope.scaling.type")) file.metadata.set_text(file.key("rope.scaling.type"), "yarn");
  file.supply_pre_tokenizer("gpt-4o");
  file.rename_tensors("attn_out", "attn_output");
  file.rename_tensors("ffn_norm", "post_attention_norm");
}

void translate_mistral3(Translation& file) {
  file.rename("rope.scaling_beta", "attention.temperature_scale");
  file.rename("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
  if (file.number("rope.scaling.mscale") == 1) file.erase("rope.scaling.mscale");
  file.erase("image_token_index");
  file.erase("spatial_merge_size");
  file.supply_pre_tokenizer("tekken");
}

/// Its two pairs of sizes are the other way round, so the heads' own are those without "_mla".
void translate_glm4_moe_lite(Translation& file) {
  file.rename_architecture("deepseek2");
  file.erase("attention.key_length_mla");
  file.erase("attention.value_length_mla");
  file.supply_pre_tokenizer("glm4");
}

/// It has no key for the groups of experts, and nor had llama.cpp at first. DeepSeek's two large
/// models have groups, and are told by their sizes.
void translate_deepseek(Translation& file) {
  const auto sizes = std::pair(file.number("expert_count"), file.number("embedding_length"));
  const bool is_v2 = sizes.first == 160 && sizes.second == 5120;
  const bool is_v3 = sizes.first == 256 && sizes.second == 7168;
  if (file.has("expert_group_count") || !(is_v2 || is_v3)) return;
  file.metadata.set(file.key("expert_group_count"), 8);
  file.metadata.set(file.key("expert_group_used_count"), is_v2 ? 3 : 4);
}

void translate_lfm2(Translation& file) {
  if (file.find_tensor("output_norm") == nullptr) return;
  file.rename_tensors("output_norm", "token_embd_norm");
  file.set_to_rows("feed_forward_length", "ffn_gate");
  file.supply_pre_tokenizer("lfm2");
}

void translate_nemotron(Translation& file) {
  if (file.architecture() == "nemotron_h_omni")
    file.rename_architecture(file.number("expert_count") > 0 ? "nemotron_h_moe" : "nemotron_h");
  file.set_to_rows("moe_latent_size", "ffn_latent_in");
  file.rename_tensors("ffn_latent_in", "ffn_latent_down");
  file.rename_tensors("ffn_latent_out", "ffn_latent_up");
}

/// Every Phi-3 gets LongRoPE's tensors, which are empty if it has none.
void translate_phi3(Translation& file) {
  const StoredTensor* factors = file.find_tensor("rope_factors_long");
  if (factors != nullptr && factors->bytes == 0) file.drop_tensors("rope_factors_");
}

void translate_delta_nets(Translation& file) {
  // Later versions call Qwen3-Next by its successor's name.
  if (file.find_tensor("ssm_ba") != nullptr && !file.has("ssm.v_head_reordered"))
    file.rename_architecture("qwen3next");
  if (file.find_tensor("ssm_dt.bias") == nullptr) file.rename_tensors("ssm_dt", "ssm_dt.bias");
  if (file.metadata.find<bool>(file.key("ssm.v_head_reordered")) == true)
    file.erase("ssm.v_head_reordered");
  if (file.number("feed_forward_length") == 0) file.erase("feed_forward_length");

  constexpr std::string_view kv_heads = "attention.head_count_kv";
  if (!file.is_list(kv_heads)) return;
  // A recurrent layer has 0 there. A layer of the wrong kind would lack its tensors.
  const auto counts = file.metadata.get<std::vector<uint32_t>>(file.key(kv_heads));
  const auto first = std::ranges::find_if(counts, std::identity());
  if (first == counts.end()) return;
  if (!file.has("full_attention_interval")) {
    file.metadata.set(file.key("full_attention_interval"),
                      static_cast<uint32_t>(first - counts.begin() + 1));
  }
  file.metadata.set(file.key(kv_heads), *first);
}

/// Snowflake's embedder has its character map in base64, with a string for each letter.
void translate_bert(Translation& file) {
  const std::string key = "tokenizer.ggml.precompiled_charsmap";
  const auto entry = file.metadata.entries().find(key);
  if (entry == file.metadata.entries().end() || entry->second.type != GgufType::string) return;
  std::string letters;
  for (const std::string_view letter : file.metadata.get<std::vector<std::string_view>>(key))
    letters += letter;
  if (const auto bytes = from_base64(std::move(letters))) file.metadata.set_bytes(key, *bytes);
}

struct Dialect {
  std::string_view architecture;
  void (*translate)(Translation& file);
  bool may_hold_encoders = false;  ///< Or layers that draft tokens. Neither is read.
};

constexpr auto dialects = std::to_array<Dialect>({
    {"bert", translate_bert},
    {"deepseek2", translate_deepseek},
    {"gemma3", translate_gemma3, true},
    {"gemma4", translate_gemma4, true},
    {"glm4moelite", translate_glm4_moe_lite},
    {"gptoss", translate_gpt_oss},
    {"lfm2", translate_lfm2, true},
    {"lfm2moe", translate_lfm2},
    {"llama", translate_llama},
    {"mistral3", translate_mistral3, true},
    {"nemotron_h_moe", translate_nemotron, true},
    {"nemotron_h_omni", translate_nemotron, true},
    {"phi3", translate_phi3},
    {"qwen35", translate_delta_nets, true},
    {"qwen35moe", translate_delta_nets, true},
    {"qwen3next", translate_delta_nets, true},
    {"qwen3vl", [](Translation& /*file*/) {}, true},
    {"qwen3vlmoe", [](Translation& /*file*/) {}, true},
});

constexpr auto renamed_settings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"attention.head_dim", "attention.key_length"},
    {"norm_top_k_prob", "expert_weights_norm"},
    {"normalize_embeddings", "pooling_normalize"},
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
});

/// It writes a zero, or an empty text, for a setting that the model's config lacks.
void erase_unset_scaling(Translation& file) {
  for (const char* setting : {"rope.scaling.beta_fast", "rope.scaling.beta_slow"}) {
    if (file.number(setting) == 0) file.erase(setting);
  }
  if (file.has("rope.scaling.type") && file.text(file.key("rope.scaling.type")).empty() &&
      file.number("rope.scaling.factor").value_or(0) == 0) {
    for (const char* setting : {"type", "factor", "original_context_length"})
      file.erase(fmt::format("rope.scaling.{}", setting));
  }
}

}  // namespace

void translate_from_ollama(GgufMetadata& metadata, std::vector<StoredTensor>& tensors) {
  Translation file(metadata, tensors);
  const auto* dialect = std::ranges::find(dialects, file.architecture(), &Dialect::architecture);
  if (dialect != dialects.end()) {
    for (const char* prefix : {"v.", "a.", "mm.", "model.vision_tower.", "mtp."}) {
      if (dialect->may_hold_encoders) file.drop_tensors(prefix);
    }
    dialect->translate(file);
  }
  erase_unset_scaling(file);
  for (const auto& [own, usual] : renamed_settings) file.rename(own, usual);
}

}  // namespace tenon
