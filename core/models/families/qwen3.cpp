// Qwen3, dense or with experts: Llama with QK-norm.

#include "core/models/families/qwen3.hpp"

#include <utility>

#include "core/models/decoder.hpp"
#include "core/models/families/qwen2.hpp"

namespace tenon {
namespace {

/// It has a fourth section, which is empty.
constexpr std::string_view sections_key = "rope.dimension_sections";

constexpr std::string_view dense_defaults = R"({"head_dim": 128})";

constexpr std::string_view moe_defaults = R"({
  "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 6144, "num_key_value_heads": 4,
  "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})";

}  // namespace

Operand build_qwen3(ModelBuilder& m) {
  return build_decoder(
      m, [&](Operand x, uint32_t) { return m.attend(m.rope(m.qk_norm(m.project_heads(x)))); });
}

void read_gguf_rope_sections(const ConfigSource& file, std::vector<uint32_t> usual,
                             ModelConfig& config) {
  std::vector<uint32_t>& sections = config.images.rope_sections;
  sections = file.integers(sections_key, file.length(sections_key), 0, max_head_dim)
                 .value_or(std::move(usual));
  sections.resize(TENON_AXES);
}

void write_gguf_rope_sections(const ModelConfig& config, ConfigSink& file) {
  const std::vector<uint32_t>& own = config.images.rope_sections;
  std::vector<int32_t> sections(own.begin(), own.end());
  sections.push_back(0);
  file.set(sections_key, sections);
}

ModelFamily qwen3_family() {
  ModelFamily family{"qwen3", build_qwen3};
  family.declare_for_experts(expert_width_field());
  family.declare_for_experts(norm_topk_prob_field(true));
  family.hf.model_types = {
      {"qwen3", {dense_defaults, qwen2_defaults}, qwen2_windows},
      {.name = "qwen3_moe",
       .defaults = {moe_defaults, qwen2_defaults},
       .layers = LayerPattern{.enabled_by = "use_sliding_window"},
       .has_experts = true},
  };
  family.hf.tokenizer = qwen2_tokenizer;
  family.hf.biases = {attention_bias, mlp_bias};
  family.gguf.architectures = {{"qwen3"}, {.name = "qwen3moe", .has_experts = true}};
  return family;
}

}  // namespace tenon
