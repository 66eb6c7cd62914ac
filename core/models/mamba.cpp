#include "core/models/mamba.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// GGUF folds some vectors into several rows.
WeightId unfolded(ModelBuilder& m, std::string_view role, uint32_t length) {
  const uint32_t stored = m.tensors.rows_of(role);
  const uint32_t rows = stored > 0 && length % stored == 0 ? stored : 1;
  return m.graph.add_weight(reshaped(m.tensors.weight(role, rows, length / rows), length));
}

/// An RMS norm over each group, with a gain for each column.
Operand group_norm(ModelBuilder& m, Operand x, uint32_t groups) {
  const WeightId gain = unfolded(m, "mamba_norm", x.columns);
  if (groups == 1) {
    return m.graph.norm("mamba_norm", x, {gain},
                        {TENON_NORM_RMS, x.columns, m.config.norm_epsilon});
  }
  return m.graph.mul_by_vector("mamba_gain", m.unweighted_norm("mamba_norm", x, x.columns / groups),
                               gain);
}

}  // namespace

Mixed mamba_mixer(ModelBuilder& m, Operand x, const MambaConfig& c) {
  const uint32_t states = c.groups * c.state_dim;
  const uint32_t channels = c.inner() + 2 * states;
  const Operand projected = m.project("mamba_input", x, c.inner() + channels + c.heads);
  const Operand convolved = m.convolve("mamba_filter", projected.slice(c.inner(), channels));
  const Operand xbc =
      m.graph.activation("mamba_activation", convolved, {}, {TENON_ACTIVATION_SILU});

  const ScanInputs inputs{.x = xbc.slice(0, c.inner()),
                          .b = xbc.slice(c.inner(), states),
                          .c = xbc.slice(c.inner() + states, states),
                          .dt = projected.slice(c.inner() + channels, c.heads)};
  const ScanWeights weights{
      .rate = unfolded(m, "mamba_decay", c.heads),
      .bias = m.graph.add_weight(*m.tensors.bias("mamba_decay", c.heads, Bias::required)),
      .skip = unfolded(m, "mamba_skip", c.heads)};
  const Operand y = m.graph.selective_scan("scan", inputs, weights, {c.groups});
  const Operand gated =
      m.graph.activation("gated_scan", projected.slice(0, c.inner()), y, {TENON_ACTIVATION_SILU});
  return {group_norm(m, gated, c.groups), "mamba_output"};
}

void refuse_step_limit(const ConfigSource& file, std::string_view key) {
  // transformers writes infinity in this way.
  if (file.has(key) && !file.equals(key, R"([0, {"__float__": "Infinity"}])")) {
    file.refuse(key, "there is no support for limits on Mamba's time step");
  }
}

MambaConfig read_gguf_mamba(const ConfigSource& file, ModelConfig& config) {
  if (std::ranges::none_of(config.recurrent, std::identity())) {
    for (const std::string& key : file.keys()) {
      if (key.starts_with("ssm.")) file.ignore(key);
    }
    return {};
  }
  config.conv_kernel = file.required_integer("ssm.conv_kernel", 2, max_taps);
  const uint32_t heads = file.required_integer("ssm.time_step_rank", 1, max_heads);
  const uint32_t inner = file.required_integer("ssm.inner_size", 1, heads * max_head_dim);
  if (inner % heads != 0) file.reject("ssm.inner_size", "a multiple of ssm.time_step_rank");
  return {.heads = heads,
          .head_dim = inner / heads,
          .state_dim = file.required_integer("ssm.state_size", 1, max_head_dim),
          .groups = file.required_integer("ssm.group_count", 1, heads)};
}

void write_gguf_mamba(const ModelConfig& config, const MambaConfig& c, ConfigSink& file) {
  if (c.heads == 0) return;
  file.set("ssm.conv_kernel", config.conv_kernel);
  file.set("ssm.time_step_rank", c.heads);
  file.set("ssm.inner_size", c.inner());
  file.set("ssm.state_size", c.state_dim);
  file.set("ssm.group_count", c.groups);
}

void add_gguf_mamba_names(GgufFormat& format) {
  using enum TensorForm;
  format.tensors.insert(format.tensors.end(),
                        {
                            {"blk.#.ssm_in", "layers.#.mamba_input"},
                            {"blk.#.ssm_conv1d", "layers.#.mamba_filter", filter},
                            {.stored = "blk.#.ssm_a",
                             .role = "layers.#.mamba_decay",
                             .form = vectors,
                             .is_bare = true},
                            {"blk.#.ssm_dt", "layers.#.mamba_decay"},
                            {.stored = "blk.#.ssm_d",
                             .role = "layers.#.mamba_skip",
                             .form = vectors,
                             .is_bare = true},
                            {"blk.#.ssm_norm", "layers.#.mamba_norm", vectors},
                            {"blk.#.ssm_out", "layers.#.mamba_output"},
                        });
}

void shape_mamba_for_gguf(Checkpoint& checkpoint, const MambaConfig& c) {
  for (auto& [key, tensor] : checkpoint.tensors) {
    if (key.ends_with(".mamba_decay.weight") || key.ends_with(".mamba_skip.weight")) {
      tensor = reshaped(tensor, 1);
    } else if (key.ends_with(".mamba_norm.weight")) {
      tensor = reshaped(tensor, c.inner() / c.groups);
    }
  }
}

}  // namespace tenon
