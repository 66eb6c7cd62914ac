// The decoder of Qwen3-VL, dense or with experts: Qwen3 with M-RoPE.

#include "core/models/families/qwen2.hpp"
#include "core/models/families/qwen3.hpp"

namespace tenon {
namespace {

constexpr std::string_view dense_defaults =
    R"({"head_dim": 128, "max_position_embeddings": 128000, "rope_theta": 5e5})";

constexpr std::string_view moe_defaults = R"({
  "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16,
  "num_key_value_heads": 16, "num_experts": 60, "num_experts_per_tok": 4,
  "moe_intermediate_size": 1408, "max_position_embeddings": 128000, "rope_theta": 5e5})";

std::vector<uint32_t> usual_sections() { return {24, 20, 20}; }

/// The published models have a row for each input, and transformers saves one for each output.
bool is_transposed(std::string_view role, std::span<const uint64_t> shape,
                   const ModelConfig& config) {
  return shape.back() != (role.ends_with("down.weight") ? config.experts.width : config.hidden);
}

}  // namespace

ModelFamily qwen3_vl_family() {
  ModelFamily family{"qwen3_vl", build_qwen3};
  family.declare_for_experts(expert_width_field());
  family.hf.model_types = {
      {"qwen3_vl_text", {dense_defaults, qwen2_defaults}},
      {.name = "qwen3_vl_moe_text",
       .defaults = {moe_defaults, qwen2_defaults},
       .has_experts = true},
  };
  family.hf.tokenizer = qwen2_tokenizer;
  family.hf.tokenizer_also_for = {"qwen3_vl", "qwen3_vl_moe"};
  family.hf.biases = {attention_bias};
  family.hf.is_stack_transposed = is_transposed;
  family.hf.read = [](const ConfigSource& /*file*/, ModelConfig& config) {
    config.images.rope_sections = usual_sections();
  };

  family.gguf.architectures = {{"qwen3vl"}, {.name = "qwen3vlmoe", .has_experts = true}};
  family.gguf.read = [](const ConfigSource& file, ModelConfig& config) {
    read_gguf_rope_sections(file, usual_sections(), config);
    file.ignore("n_deepstack_layers");  // The vision encoder's own file says.
  };
  family.gguf.write = [](const ModelConfig& config, ConfigSink& file) {
    write_gguf_rope_sections(config, file);
    file.set("n_deepstack_layers", config.images.deepstack_layers);
  };
  return family;
}

}  // namespace tenon
