#include "core/models/vision/tower_builder.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {

TowerBuilder::TowerBuilder(const Checkpoint& encoder, const char* cache_format)
    : ModelBuilder(encoder, {}),
      vision(vision_of(encoder.config)),
      encoder_(encoder),
      cache_format_(cache_format) {}

Operand TowerBuilder::patches(size_t frame) {
  return program.add_input(ports::patches.at(frame), vision.patch_columns());
}

/// The host makes these rows, so the table is only checked here.
Operand TowerBuilder::add_positions(Operand x) {
  const auto table = encoder_.tensors.find("position_embedding.weight");
  const uint32_t side = vision.image_size / vision.patch;
  const bool is_grid = vision_family_of(config).positions == Positions::grid;
  const uint32_t stored = table != encoder_.tensors.end() ? table->second.rows : 0;
  tensors.weight("position_embedding", is_grid ? side * side : stored / 2 * 2, x.columns);
  return graph.add("positions", x, program.add_input(ports::positions, x.columns));
}

void TowerBuilder::use_rope(uint32_t pairing, std::array<uint32_t, 2> axes,
                            const std::array<std::vector<float>, 2>& frequencies) {
  if (config.head_dim == 0 || config.head_dim % 4 != 0) {
    fail(ErrorKind::invalid_file, "{}: heads of size {} cannot be rotated on two axes", source(),
         config.head_dim);
  }
  std::vector<float> all;
  std::vector<float> axis_of_pair;
  for (size_t half = 0; half < 2; ++half) {
    all.insert(all.end(), frequencies[half].begin(), frequencies[half].end());
    axis_of_pair.resize(all.size(), static_cast<float>(axes[half]));
  }
  rope_ = {graph.add_weight(tensor_from_floats("rope_frequencies", all)),
           graph.add_weight(tensor_from_floats("rope_axes", axis_of_pair)),
           {pairing, config.head_dim, 1}};
}

Operand TowerBuilder::attend_to_all(Heads heads) {
  if (rope_) {
    const auto& [frequencies, axes, attributes] = *rope_;
    heads.queries = graph.rope("query_rope", heads.queries, frequencies, attributes, axes);
    heads.keys = graph.rope("key_rope", heads.keys, frequencies, attributes, axes);
  }
  if (!pool_) pool_ = graph.add_pool({cache_format_, config.kv_heads, config.head_dim});
  graph.kv_write("kv_write", heads.keys, heads.values, *pool_);
  return graph.attention(
      "attention", heads.queries, *pool_,
      {.heads = config.heads, .scale = attention_scale(), .sees_ahead = TENON_AHEAD_SEQUENCE});
}

std::vector<Operand> TowerBuilder::vision_transformer(Operand x) {
  std::vector<Operand> results(1);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    enter_layer(layer);
    const Operand mixed = attend_to_all(project_heads(layer_norm("attention_norm", x)));
    x = graph.add("attention_residual", x, project("attention_output", mixed, config.hidden));
    const Operand wide = activate(project("up", layer_norm("ffn_norm", x), config.feed_forward));
    x = graph.add("ffn_residual", x, project("down", wide, config.hidden));
    if (std::ranges::count(vision.deepstack, layer) > 0) results.push_back(x);
  }
  enter_layer(std::nullopt);
  results.front() = layer_norm("final_norm", x);
  return results;
}

Operand TowerBuilder::projector_mlp(std::string_view first, std::string_view second, Operand x,
                                    uint32_t width) {
  const Operand hidden =
      graph.activation(fmt::format("{}_activation", first), project(first, x, width), {},
                       {TENON_ACTIVATION_GELU_ERF});
  return project(second, hidden, vision.output);
}

std::vector<Operand> TowerBuilder::merge(const std::vector<Operand>& results) {
  const auto port = [](size_t index) { return fmt::format("patches.{}", index); };
  for (size_t i = 0; i < results.size(); ++i) program.add_output(port(i), results[i].value);
  program.begin_stage("projector");
  const bool averages = vision_family_of(config).merging == Merging::averaged;
  const uint32_t count = averages ? 1 : vision.merge * vision.merge;
  std::vector<Operand> merged;
  merged.reserve(results.size());
  for (const Operand result : results) {
    merged.push_back(
        program.add_input(port(merged.size()), count * result.columns, RowSet::outputs));
  }
  return merged;
}

std::vector<float> tower_frequencies(const ModelConfig& config, uint32_t dimensions) {
  return rope_frequencies({config.rope.theta, dimensions});
}

std::vector<TensorName> siglip_tensors() {
  return {
      {"embeddings.patch_embedding", "patch_embedding"},
      {"embeddings.position_embedding", "position_embedding"},
      {"encoder.layers.#.layer_norm1", "layers.#.attention_norm"},
      {"encoder.layers.#.self_attn.q_proj", "layers.#.query"},
      {"encoder.layers.#.self_attn.k_proj", "layers.#.key"},
      {"encoder.layers.#.self_attn.v_proj", "layers.#.value"},
      {"encoder.layers.#.self_attn.out_proj", "layers.#.attention_output"},
      {"encoder.layers.#.layer_norm2", "layers.#.ffn_norm"},
      {"encoder.layers.#.mlp.fc1", "layers.#.up"},
      {"encoder.layers.#.mlp.fc2", "layers.#.down"},
      {"post_layernorm", "final_norm"},
  };
}

}  // namespace tenon
