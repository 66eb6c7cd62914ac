#include "core/models/mlp.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tenon {
namespace {

/// One role's matrix for each expert, which the file holds one by one or as a stack.
std::vector<Matrix> expert_matrices(ModelBuilder& m, std::string_view role, uint32_t outputs,
                                    uint32_t inputs, Bias bias) {
  const uint32_t count = m.config.experts.count;
  if (!m.tensors.has(fmt::format("experts.0.{}", role)))
    return m.tensors.stack(fmt::format("experts.{}", role), count, outputs, inputs, bias);
  std::vector<Matrix> matrices;
  for (uint32_t expert = 0; expert < count; ++expert) {
    const std::string own = fmt::format("experts.{}.{}", expert, role);
    matrices.push_back(m.tensors.stack(own, 1, outputs, inputs, bias).front());
  }
  return matrices;
}

/// Whether the matrices have no scales, and one encoding.
bool are_plain(std::span<const Matrix> matrices) {
  return std::ranges::all_of(matrices, [&](const Matrix& matrix) {
    return matrix.scale == 1 && matrix.weight.encoding == matrices.front().weight.encoding;
  });
}

/// The matrix, and one vector with its scale and its bias.
Affine with_scale(ModelBuilder& m, const Matrix& matrix) {
  const auto values = [scale = matrix.scale, bias = matrix.bias] {
    std::vector<float> all = bias ? read_floats(*bias) : std::vector<float>();
    all.insert(all.begin(), scale);
    return all;
  };
  const uint32_t length = 1 + (matrix.bias ? matrix.bias->rows : 0);
  return {m.add_weight(matrix.weight),
          m.add_weight(computed_tensor(matrix.weight.name + ".scale", 1, length, values))};
}

std::vector<Expert> gather_experts(ModelBuilder& m, uint32_t hidden, const MoeOptions& options) {
  const uint32_t width = m.config.experts.width;
  const Bias bias = options.bias;
  std::vector<Matrix> gates;
  std::vector<Matrix> ups;
  if (!options.is_gated) {
    gates = expert_matrices(m, "up", width, hidden, bias);  // The activation applies to these.
  } else if (m.tensors.has("experts.gate_up")) {
    for (const Matrix& both : expert_matrices(m, "gate_up", 2 * width, hidden, bias)) {
      gates.push_back(both.outputs(0, width));
      ups.push_back(both.outputs(width, width));
    }
  } else if (m.tensors.has("experts.interleaved")) {
    for (const Matrix& both : expert_matrices(m, "interleaved", 2 * width, hidden, bias)) {
      gates.push_back(both.deinterleave(0, 1));
      ups.push_back(both.deinterleave(1, 1));
    }
  } else {
    gates = expert_matrices(m, "gate", width, hidden, bias);
    ups = expert_matrices(m, "up", width, hidden, bias);
  }
  const std::vector<Matrix> downs = expert_matrices(m, "down", hidden, width, bias);
  std::vector<Expert> experts;
  experts.reserve(downs.size());
  const bool has_scales = !are_plain(gates) || !are_plain(ups) || !are_plain(downs);
  const auto add = [&](const Matrix& matrix) {
    return has_scales ? with_scale(m, matrix) : m.affine(matrix);
  };
  for (size_t i = 0; i < downs.size(); ++i) {
    experts.push_back({add(gates[i]), options.is_gated ? std::optional(add(ups[i])) : std::nullopt,
                       add(downs[i]), has_scales});
  }
  return experts;
}

Routing route(ModelBuilder& m, Operand logits, const MoeOptions& options) {
  const ExpertConfig& c = m.config.experts;
  const bool has_groups = c.groups > 1;
  const bool is_softmax = c.scoring == TENON_SCORE_SOFTMAX;
  if (is_softmax && !has_groups) {
    const auto scales =
        c.scale != 1 ? m.graph.add_constant(c.scale, c.count) : options.expert_scales;
    return m.graph.moe_route("route", logits, {c.top_k, c.norm_topk_prob}, scales);
  }
  std::optional<WeightId> bias;
  if (const auto found =
          is_softmax ? std::nullopt : m.tensors.bias("selection", c.count, Bias::optional))
    bias = m.add_weight(*found);
  return m.graph.moe_route_by_scores(
      "route", logits,
      {c.top_k, c.norm_topk_prob, options.routing_epsilon, has_groups ? c.groups : 1,
       has_groups ? c.kept_groups : 1, c.scoring},
      m.graph.add_constant(c.scale, c.count), bias, options.expert_ids);
}

/// The expert that every token uses.
Operand shared_expert(ModelBuilder& m, Operand x, const MoeOptions& options) {
  const Operand result =
      gated_mlp(m, x, m.config.experts.shared_width, "shared_", options.activation);
  if (!m.config.experts.has_shared_gate) return result;
  const Operand logit = m.project("shared_router", x, 1);
  const Operand weight = m.graph.activation("shared_weight", logit, {}, {TENON_ACTIVATION_SIGMOID});
  return m.graph.mul("shared_expert", result, weight);
}

}  // namespace

Operand gated_mlp(ModelBuilder& m, Operand x, uint32_t width, const std::string& prefix,
                  std::optional<tenon_activation_attributes> activation) {
  const auto gate_up =
      m.project(prefix + "gate_up", x, {{prefix + "gate", width}, {prefix + "up", width}});
  const Operand hidden =
      m.graph.activation("activation", gate_up[0], gate_up[1], activation.value_or(m.activation()));
  return m.project(prefix + "down", hidden, m.config.hidden);
}

Operand moe(ModelBuilder& m, Operand x, Operand router_input, const MoeOptions& options) {
  const Operand logits = m.project("router", router_input, m.config.experts.count, options.bias);
  const auto [expert_ids, routing_weights] = route(m, logits, options);
  const Operand results =
      m.graph.moe_experts("experts", x, expert_ids, gather_experts(m, x.columns, options),
                          {options.activation.value_or(m.activation())});
  return m.graph.moe_combine("mixture", results, routing_weights);
}

Operand mlp_or_moe(ModelBuilder& m, Operand x, const MoeOptions& options) {
  const ModelConfig& c = m.config;
  if (c.experts.count == 0 || m.tensors.has("down")) return gated_mlp(m, x, c.feed_forward);
  const Operand routed = moe(m, x, x, options);
  if (c.experts.shared_width == 0) return routed;
  return m.graph.add("all_experts", routed, shared_expert(m, x, options));
}

}  // namespace tenon
