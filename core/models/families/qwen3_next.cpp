// Qwen3-Next: Qwen3.5 with experts, whose delta nets store their inputs key head by key head.

#include <array>
#include <utility>

#include <fmt/core.h>

#include "core/models/families/qwen3_5.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {
namespace {

/// Splits the matrix in which each key head has its query, its key, its values and their gates.
std::array<Matrix, 2> qkv_and_gate(const Matrix& joined, const DeltaConfig& c) {
  const uint64_t values = uint64_t{c.value_heads / c.key_heads} * c.value_dim;
  const uint64_t head = 2 * (c.key_dim + values);
  const uint64_t keys = uint64_t{c.key_heads} * c.key_dim;
  const auto of_qkv = [=](uint64_t row) {
    if (row < 2 * keys)
      return row % keys / c.key_dim * head + row / keys * c.key_dim + row % c.key_dim;
    row -= 2 * keys;
    return row / values * head + uint64_t{2} * c.key_dim + row % values;
  };
  const auto of_gate = [=](uint64_t row) { return of_qkv(2 * keys + row) + values; };
  std::array parts{joined.gather_outputs(c.channels(), of_qkv),
                   joined.gather_outputs(c.value_heads * c.value_dim, of_gate)};
  parts[0].role = "delta_qkv";
  parts[1].role = "delta_gate";
  return parts;
}

DeltaProjections project_delta(ModelBuilder& m, Operand x) {
  const auto& c = m.config.own<DeltaConfig>();
  const uint32_t values = c.value_heads * c.value_dim;
  const auto wide =
      m.tensors.has("delta_by_head")
          ? m.multiply("delta_qkv_gate", x,
                       qkv_and_gate(
                           m.tensors.matrix("delta_by_head", c.channels() + values, x.columns), c))
          : m.project("delta_qkv_gate", x, {{"delta_qkv", c.channels()}, {"delta_gate", values}});

  const Matrix both = m.tensors.matrix("delta_beta_alpha", 2 * c.value_heads, x.columns);
  const uint32_t run = c.value_heads / c.key_heads;
  std::array halves{both.deinterleave(0, run), both.deinterleave(1, run)};
  halves[0].role = "delta_beta";
  halves[1].role = "delta_alpha";
  const auto gates = m.multiply("delta_beta_alpha", x, halves);
  return {wide[0], wide[1], gates[0], gates[1]};
}

void check_heads(const ConfigSource& file, std::string_view key, const ModelConfig& config) {
  const auto& c = config.own<DeltaConfig>();
  if (c.value_heads % c.key_heads != 0) file.reject(key, "a multiple of the key heads");
}

void split_for_gguf(Checkpoint& checkpoint) {
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    const auto key = [&](std::string_view role) {
      return fmt::format("layers.{}.{}.weight", layer, role);
    };
    const auto joined = checkpoint.tensors.extract(key("delta_by_head"));
    if (!joined) continue;
    for (Matrix& part : qkv_and_gate({"", joined.mapped()}, checkpoint.config.own<DeltaConfig>())) {
      checkpoint.tensors[key(part.role)] = std::move(part.weight);
    }
  }
}

constexpr std::string_view defaults = R"({
  "vocab_size": 151936, "max_position_embeddings": 32768, "num_hidden_layers": 48,
  "hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16,
  "num_key_value_heads": 2, "head_dim": 256, "partial_rotary_factor": 0.25,
  "full_attention_interval": 4, "num_experts": 512, "num_experts_per_tok": 10,
  "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";

}  // namespace

ModelFamily qwen3_next_family() {
  ModelFamily family = qwen3_5_family();
  family.name = "qwen3_next";
  family.build = [](ModelBuilder& m) { return build_delta_hybrid(m, project_delta); };
  family.declare_for_experts(
      {&ExpertConfig::norm_topk_prob, {"norm_topk_prob", true}, always(true)});

  family.hf.model_types = {{"qwen3_next", {defaults}, family.hf.model_types.front().layers, true}};
  family.hf.tokenizer_also_for = {};
  family.hf.tensors.push_back({"layers.#.linear_attn.in_proj_qkvz", "layers.#.delta_by_head"});
  family.hf.tensors.push_back({"layers.#.linear_attn.in_proj_ba", "layers.#.delta_beta_alpha"});
  family.hf.read = [](const ConfigSource& file, ModelConfig& config) {
    check_heads(file, "linear_num_value_heads", config);
  };

  family.gguf.architectures = {{.name = "qwen3next", .has_experts = true}};
  family.gguf.tensors.insert(
      family.gguf.tensors.begin(),
      {{"blk.#.ssm_in", "layers.#.delta_by_head"}, {"blk.#.ssm_ba", "layers.#.delta_beta_alpha"}});
  family.gguf.read = [](const ConfigSource& file, ModelConfig& config) {
    read_gguf_delta(file, config);
    check_heads(file, "ssm.time_step_rank", config);
  };
  family.gguf.reorder_heads = nullptr;
  family.gguf.before_writing = split_for_gguf;
  family.gguf.write = write_gguf_delta;
  return family;
}

}  // namespace tenon
