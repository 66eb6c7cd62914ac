#include "core/models/mlp.hpp"

#include <fmt/core.h>

namespace tenon {
namespace {

/// One role's matrix for each expert, which the file holds one by one or as a stack.
std::vector<Matrix> expert_matrices(ModelBuilder& m, std::string_view role, uint32_t outputs,
                                    uint32_t inputs, Bias bias) {
  const uint32_t count = m.config.experts.count;
  std::vector<Matrix> matrices;
  if (m.tensors.has(fmt::format("experts.0.{}", role))) {
    for (uint32_t expert = 0; expert < count; ++expert) {
      const std::string own = fmt::format("experts.{}.{}", expert, role);
      matrices.push_back(m.tensors.stack(own, 1, outputs, inputs, bias));
    }
  } else {
    const Matrix all =
        m.tensors.stack(fmt::format("experts.{}", role), count, outputs, inputs, bias);
    for (uint32_t expert = 0; expert < count; ++expert) {
      matrices.push_back(all.outputs(expert * outputs, outputs));
    }
  }
  return matrices;
}

std::vector<Expert> gather_experts(ModelBuilder& m, Bias bias) {
  const uint32_t width = m.config.experts.width;
  const uint32_t hidden = m.config.hidden;
  std::vector<Matrix> gates;
  std::vector<Matrix> ups;
  if (m.tensors.has("experts.gate_up")) {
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
  for (size_t i = 0; i < downs.size(); ++i) {
    experts.push_back({m.affine(gates[i]), m.affine(ups[i]), m.affine(downs[i])});
  }
  return experts;
}

/// The expert that every token uses, weighted by a sigmoid gate of one output.
Operand shared_expert(ModelBuilder& m, Operand x) {
  const uint32_t width = m.config.experts.shared_width;
  const auto gate_up =
      m.project("shared_gate_up", x, {{"shared_gate", width}, {"shared_up", width}});
  const Operand result =
      m.project("shared_down", m.activate(gate_up[0], gate_up[1]), m.config.hidden);
  const Operand logit = m.project("shared_router", x, 1);
  const Operand weight = m.graph.activation("shared_weight", logit, {}, {TENON_ACTIVATION_SIGMOID});
  return m.graph.mul("shared_expert", result, weight);
}

}  // namespace

Operand gated_mlp(ModelBuilder& m, Operand x, uint32_t width) {
  const auto gate_up = m.project("gate_up", x, {{"gate", width}, {"up", width}});
  return m.project("down", m.activate(gate_up[0], gate_up[1]), m.config.hidden);
}

Operand moe(ModelBuilder& m, Operand x, Operand router_input, const MoeOptions& options) {
  const ExpertConfig& c = m.config.experts;
  const Operand logits = m.project("router", router_input, c.count, options.bias);
  const auto [expert_ids, routing_weights] =
      m.graph.moe_route("route", logits, {c.top_k, c.norm_topk_prob}, options.expert_scales);
  const Operand results =
      m.graph.moe_experts("experts", x, expert_ids, gather_experts(m, options.bias),
                          {options.activation.value_or(m.activation())});
  return m.graph.moe_combine("mixture", results, routing_weights);
}

Operand mlp_or_moe(ModelBuilder& m, Operand x) {
  const ModelConfig& c = m.config;
  if (c.experts.count == 0 || m.tensors.has("down")) return gated_mlp(m, x, c.feed_forward);
  const Operand routed = moe(m, x, x);
  if (c.experts.shared_width == 0) return routed;
  return m.graph.add("all_experts", routed, shared_expert(m, x));
}

}  // namespace tenon
