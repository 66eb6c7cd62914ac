#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

constexpr uint32_t hidden = 128;
constexpr uint32_t head_dim = 32;
constexpr uint32_t key_heads = 2;
constexpr uint32_t value_heads = hidden / head_dim;
constexpr uint32_t key_columns = key_heads * head_dim;

/// Each node is where a model would have it, so that a plugin's fusions apply.
class HybridLayer {
 public:
  HybridLayer(Scenario& scenario, const Encoding& encoding, Random& random)
      : s_(scenario), graph_(scenario.graph), encoding_(encoding), random_(random) {}

  Operand build() {
    Operand x = s_.input(normal_matrix(s_.rows(), hidden, random_), {});
    x = graph_.add("mixer_residual", x, mix(norm(x, hidden, 1)));
    x = graph_.select_rows("select_rows", x);
    x = graph_.add("experts_residual", x, mix_experts(norm(x, hidden, 1)));
    return graph_.activation("soft_cap", x, {}, {TENON_ACTIVATION_SOFT_CAP, 30});
  }

 private:
  Affine product(uint32_t outputs) {
    return {matrix(s_, encoding_, outputs, hidden, Fill::product, random_)};
  }

  Operand norm(Operand x, uint32_t width, float gain) {
    return graph_.norm("norm", x, {graph_.add_constant(gain, width)},
                       {TENON_NORM_RMS, width, 1e-6F});
  }

  Operand adapt(Operand x, Operand base) {
    const std::array<std::optional<LowRank>, 1> adapters{
        low_rank(s_, hidden, 8, base.columns, random_)};
    return graph_.lora("lora", x, base, adapters);
  }

  Operand mix(Operand x) {
    constexpr uint32_t taps = 4;
    const std::array products{product(2 * key_columns + hidden), product(hidden),
                              product(value_heads), product(value_heads)};
    const std::vector<Operand> in = graph_.linear("mixer_input", x, products);
    const Affine filter{vector(s_, taps * in[0].columns, 0.25F, random_)};
    Operand qkv = graph_.causal_conv1d("causal_conv1d", adapt(x, in[0]), filter, {taps});
    qkv = graph_.activation("silu", qkv, {}, {TENON_ACTIVATION_SILU});

    const float unit = 1 / std::sqrt(float{head_dim});
    const DeltaInputs inputs{norm(qkv.slice(0, key_columns), head_dim, unit),
                             norm(qkv.slice(key_columns, key_columns), head_dim, unit),
                             qkv.slice(2 * key_columns, hidden), in[2], in[3]};
    const WeightId rates = decay_rates(s_, value_heads);
    Operand y =
        graph_.gated_delta("gated_delta", inputs, rates, vector(s_, value_heads, 0, random_),
                           {TENON_HEADS_GROUPED, key_heads});
    y = graph_.activation("gate", in[1], norm(y, head_dim, 1), {TENON_ACTIVATION_SILU});
    return graph_.linear("mixer_output", y, product(hidden));
  }

  /// The logits are an input: rounding in computed ones could change the top-k of experts.
  Operand mix_experts(Operand x) {
    std::array<Expert, 6> experts;
    for (Expert& each : experts) each = expert(s_, encoding_, encoding_, hidden, 64, random_);
    const Operand logits = input(s_, Shape::outputs, experts.size(), random_);
    const Routing routing = graph_.moe_route("moe_route", logits, {2, 1});
    const auto part = [&](std::array<uint32_t, 3> ids) {
      const std::array own{experts[ids[0]], experts[ids[1]], experts[ids[2]]};
      return graph_.moe_experts("moe_experts", x, routing.experts, own, {{TENON_ACTIVATION_SILU}},
                                ids);
    };
    const Operand first = part({0, 3, 4});
    const Operand results = graph_.add("join", first, part({1, 2, 5}));
    const Operand routed = graph_.moe_combine("moe_combine", results, routing.shares);

    const std::array products{product(hidden), product(1)};
    const std::vector<Operand> shared = graph_.linear("shared", x, products);
    const Operand gate = graph_.activation("sigmoid", shared[1], {}, {TENON_ACTIVATION_SIGMOID});
    return graph_.add("with_shared", routed, graph_.mul("mul", adapt(x, shared[0]), gate));
  }

  Scenario& s_;
  Graph& graph_;
  const Encoding& encoding_;
  Random& random_;
};

Scenario hybrid(const Encoding& encoding, Random& random) {
  Scenario s({{70, 5, 0, 1}, {page_tokens + 3, 2, 0, 1}, {3, 1}}, page_tokens);
  s.is_fused = true;
  s.keep(HybridLayer(s, encoding, random).build());
  return s;
}

}  // namespace

void add_hybrid_fixtures(FixtureRegistry& registry) {
  for (const char* name : {"bf16", "q8_0"}) {
    registry.put({"fused/hybrid", name}, hybrid, std::cref(*find_encoding(name)));
  }
}

}  // namespace tenon::conformance
