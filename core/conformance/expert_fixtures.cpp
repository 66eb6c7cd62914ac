#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

struct RouteShape {
  const char* name;
  Shape shape;
  uint32_t experts;
  uint32_t ranks;
  bool is_scaled = false;
  float (*change)(float logit) = nullptr;
};

/// Few values, with zeros of both signs among them.
float tied(float logit) { return std::round(logit); }

/// Whole numbers whose exponentials overflow, or vanish.
float large(float logit) { return std::round(logit * 100); }

float not_finite(float logit) {
  if (logit > 1.8F) return std::numeric_limits<float>::quiet_NaN();
  return logit < -1.5F ? -std::numeric_limits<float>::infinity() : logit;
}

Scenario route(bool normalizes, const RouteShape& form, Random& random) {
  Scenario s = three_sequences();
  s.spreads_nan = form.change == not_finite;
  const Operand logits = input(s, form.shape, form.experts, random);
  if (form.change != nullptr) {
    for (float& logit : s.inputs.at(logits.value).values) logit = form.change(logit);
  }
  std::optional<WeightId> scales;
  if (form.is_scaled) scales = vector(s, form.experts, 1, random);
  const auto [experts, shares] =
      s.graph.moe_route("moe_route", logits, {form.ranks, normalizes ? 1U : 0U}, scales);
  s.keep(experts);
  s.keep(shares);
  return s;
}

struct ScoredRouteShape {
  const char* name;
  Shape shape;
  uint32_t experts;
  tenon_moe_route_2_attributes op;
  bool has_weights = true;
  float (*change)(float logit) = nullptr;
  bool is_given_ids = false;
};

/// Logits and biases take few values, so two keys are equal, or far beyond any rounding apart.
Scenario scored_route(const ScoredRouteShape& form, Random& random) {
  Scenario s = three_sequences();
  s.spreads_nan = form.change == not_finite;
  const Operand logits = input(s, form.shape, form.experts, random);
  for (float& logit : s.inputs.at(logits.value).values) {
    logit = std::round(4 * logit) / 4 + 0.1F;
    if (form.change != nullptr) logit = form.change(logit);
  }
  std::optional<WeightId> scales;
  std::optional<WeightId> bias;
  if (form.has_weights) {
    // A group has one bias, or else two groups could have equal sums of different terms.
    const uint32_t run = form.op.groups > 1 ? form.experts / form.op.groups : 1;
    const auto draw = [&](uint32_t, uint32_t expert) { return expert / run % 3 == 1 ? -0.07F : 0; };
    scales = vector(s, form.experts, 1, random);
    bias = s.graph.add_weight(tensor_from_floats("bias", tabulate(1, form.experts, draw)[0]));
  }
  std::optional<Operand> ids;
  if (form.is_given_ids)
    ids = s.input(draw_choices(s.rows(), form.op.ranks, form.experts, random), {});
  const auto [experts, shares] =
      s.graph.moe_route_by_scores("moe_route", logits, form.op, scales, bias, ids);
  s.keep(experts);
  s.keep(shares);
  return s;
}

struct ExpertsShape {
  const char* name;
  Shape shape;
  uint32_t rows;  ///< Of the longest sequence.
  uint32_t columns;
  uint32_t width;
  uint32_t ranks;
  uint32_t experts;
  tenon_activation_attributes activation{TENON_ACTIVATION_SILU};
  bool is_biased = false;
  uint32_t elsewhere = 0;  ///< The layer has this many others around each of the node's experts.
  bool shows_hidden = false;
  bool is_gated = true;
};

Scenario experts(const Encoding& gate_and_up, const Encoding& down, const ExpertsShape& form,
                 Random& random) {
  Scenario s({{form.rows, 3}, {4, 0}, {1, 1}});
  std::vector<Expert> all;
  for (uint32_t i = 0; i < form.experts; ++i) {
    Expert& added =
        all.emplace_back(expert(s, gate_and_up, down, form.columns, form.width, random));
    if (!form.is_gated) added.up.reset();
    if (!form.is_biased) continue;
    added.gate.bias = vector(s, form.width, 0, random);
    if (added.up) added.up->bias = vector(s, form.width, 0, random);
    added.down.bias = vector(s, form.columns, 0, random);
  }
  const Operand x = input(s, form.shape, form.columns, random);
  const Operand chosen = s.input(
      draw_choices(s.rows(), form.ranks, (form.experts + 1) * (form.elsewhere + 1) - 1, random),
      {x.first_column, x.first_column}, s.graph.values()[x.value].rows);
  std::vector<uint32_t> ids(form.experts);
  for (uint32_t i = 0; i < ids.size(); ++i) ids[i] = (i + 1) * (form.elsewhere + 1) - 1;
  s.keep(s.graph.moe_experts("moe_experts", x, chosen, all, {form.activation}, ids));
  if (form.shows_hidden) s.keep(s.graph.expose_hidden_rows(s.graph.nodes().size() - 1));
  return s;
}

/// Each expert has other encodings and scales, and the second has biases.
Scenario scaled_experts(bool is_gated, Random& random) {
  constexpr uint32_t size = 256;
  Scenario s({{37, 3}, {1, 1}});
  std::vector<Expert> all;
  for (const char* name : {"nvfp4", "f16", "q4_k", "q8_0"}) {
    Expert added = expert(s, *find_encoding(name), *find_encoding(name), size, size, random);
    for (Affine* product : {&added.gate, &*added.up, &added.down}) {
      std::vector<float> numbers{0.5F + random.unit()};
      while (all.size() == 1 && numbers.size() <= size) numbers.push_back(random.normal() / 4);
      product->bias = s.graph.add_weight(tensor_from_floats("scale", numbers));
    }
    if (!is_gated) added.up.reset();
    added.has_scales = true;
    all.push_back(added);
  }
  const Operand x = input(s, Shape::plain, size, random);
  const Operand chosen = s.input(draw_choices(s.rows(), 2, 4, random), {});
  s.keep(s.graph.moe_experts("moe_experts", x, chosen, all, {{TENON_ACTIVATION_SILU}}));
  return s;
}

/// The gate's bias shuts all but one column in 256, so both products have inputs that quantize
/// exactly. It holds the others wide open, and the up bias keeps them far from zero.
Scenario exact_experts(const Encoding& encoding, Random& random) {
  constexpr uint32_t size = 256;
  Scenario s({{9, 3}, {1, 1}});
  s.quantizes_exactly = true;
  std::vector<Expert> all;
  for (const uint32_t open : {5U, 130U}) {
    const FloatMatrix bias =
        tabulate(1, size, [&](auto, uint32_t i) { return i == open ? 500 : -1e4; });
    Expert& added = all.emplace_back(expert(s, encoding, encoding, size, size, random));
    added.gate.bias = s.graph.add_weight(tensor_from_floats("bias", bias[0]));
    added.up->bias = vector(s, size, 500, random);
  }
  s.exceeds_f16 = true;
  const Operand x = s.input(quantize_exactly(normal_matrix(s.rows(), size, random)), {});
  const Operand chosen = s.input(draw_choices(s.rows(), 1, 2, random), {});
  s.keep(s.graph.moe_experts("moe_experts", x, chosen, all, {{TENON_ACTIVATION_SILU}}));
  return s;
}

/// Act-order gives each matrix a column order. Some of these agree, within an expert or across.
Scenario reordered_experts(Random& random) {
  constexpr uint32_t size = 128;
  Scenario s({{9, 3}, {1, 1}});
  const auto rotated_by = [&](uint32_t shift) {
    auto order = std::make_shared<std::vector<uint32_t>>(size);
    std::iota(order->begin(), order->end(), 0);
    std::ranges::rotate(*order, order->begin() + shift);
    const Grouping grouping{32, find_encoding("f16"), order};
    return Affine{s.graph.add_weight(
        make_weight(*find_encoding("int4"), size, size, Fill::product, random, grouping).tensor)};
  };
  std::vector<Expert> all;
  for (const auto& [gate, up] : {std::pair{1, 2}, {1, 2}, {2, 3}, {1, 1}}) {
    all.push_back({rotated_by(gate), rotated_by(up), rotated_by(gate + up)});
  }
  const Operand x = input(s, Shape::plain, size, random);
  const Operand chosen = s.input(draw_choices(s.rows(), 2, 4, random), {});
  for (const char* name : {"forward", "backward"}) {
    s.keep(s.graph.moe_experts(name, x, chosen, all, {{TENON_ACTIVATION_SILU}}));
    std::ranges::reverse(all);
  }
  return s;
}

Scenario combine(Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t ranks = shape == Shape::ragged ? 3 : 8;
  const Operand results = input(s, shape, ranks * (shape == Shape::ragged ? 301 : 128), random);
  s.keep(s.graph.moe_combine("moe_combine", results, input(s, shape, ranks, random)));
  return s;
}

void add_route_fixtures(FixtureRegistry& registry) {
  static constexpr std::array forms{
      RouteShape{"plain", Shape::plain, 128, 8},
      RouteShape{"many", Shape::plain, 512, 10, true},
      RouteShape{"ragged", Shape::ragged, 61, 3, true},
      RouteShape{"output_rows", Shape::outputs, 8, 2},
      RouteShape{"one", Shape::plain, 16, 1},
      RouteShape{"all", Shape::plain, 5, 5},
      RouteShape{"ties", Shape::plain, 32, 20, false, tied},
      RouteShape{"large", Shape::plain, 64, 4, false, large},
      RouteShape{"nan", Shape::plain, 16, 4, false, not_finite},
  };
  for (const RouteShape& form : forms) {
    registry.put({"moe_route/softmax", form.name}, route, false, form);
    registry.put({"moe_route/normalized_softmax", form.name}, route, true, form);
  }
  static constexpr std::array sigmoid_forms{
      ScoredRouteShape{"plain", Shape::plain, 128, {8, 1, 0, 1, 1}},
      ScoredRouteShape{"groups", Shape::plain, 256, {8, 1, 0.5F, 8, 4}},
      ScoredRouteShape{"pairs", Shape::plain, 16, {6, 1, 0, 8, 3}},
      ScoredRouteShape{"many", Shape::plain, 512, {22, 0, 0, 1, 1}},
      ScoredRouteShape{"ragged", Shape::ragged, 63, {3, 0, 0, 3, 1}},
      ScoredRouteShape{"output_rows", Shape::outputs, 8, {2, 1, 0, 1, 1}, false},
      ScoredRouteShape{"ties", Shape::plain, 32, {12, 1, 0, 4, 2}, false, tied},
      ScoredRouteShape{"nan", Shape::plain, 16, {4, 0, 0, 4, 2}, true, not_finite},
  };
  for (const ScoredRouteShape& form : sigmoid_forms) {
    registry.put({"moe_route/sigmoid", form.name}, scored_route, form);
  }
  constexpr uint32_t softplus = TENON_SCORE_SQRT_SOFTPLUS;
  static constexpr std::array other_forms{
      ScoredRouteShape{
          "softmax/groups", Shape::ragged, 160, {6, 0, 0, 8, 3, TENON_SCORE_SOFTMAX}, false},
      ScoredRouteShape{"sqrt_softplus/plain", Shape::plain, 256, {6, 1, 0, 1, 1, softplus}},
      ScoredRouteShape{
          "sqrt_softplus/given", Shape::ragged, 61, {6, 1, 0, 1, 1, softplus}, true, nullptr, true},
  };
  for (const ScoredRouteShape& form : other_forms)
    registry.put({"moe_route", form.name}, scored_route, form);
}

void add_network_fixtures(FixtureRegistry& registry) {
  constexpr tenon_activation_attributes silu{TENON_ACTIVATION_SILU};
  constexpr tenon_activation_attributes relu2{TENON_ACTIVATION_RELU_SQUARED};
  constexpr tenon_activation_attributes gelu{TENON_ACTIVATION_GELU_TANH};
  constexpr tenon_activation_attributes swiglu{TENON_ACTIVATION_CLAMPED_SWIGLU, 1.25F, 1.5F};
  static constexpr std::array forms{
      ExpertsShape{"plain", Shape::plain, 37, 64, 96, 2, 4},
      ExpertsShape{"crowded", Shape::plain, 139, 64, 32, 2, 2, gelu},
      ExpertsShape{"sparse", Shape::plain, 9, 32, 32, 8, 70},
      ExpertsShape{"biased", Shape::ragged, 21, 96, 160, 3, 5, swiglu, true},
      ExpertsShape{"output_rows", Shape::outputs, 21, 64, 64, 2, 4},
      ExpertsShape{"part_of_a_layer", Shape::plain, 37, 64, 64, 2, 3, silu, true, 1},
      ExpertsShape{"ungated", Shape::plain, 37, 64, 96, 2, 4, relu2, false, 0, false, false},
      ExpertsShape{"ungated_part", Shape::ragged, 21, 96, 64, 2, 3, relu2, true, 1, false, false},
  };
  const auto named = [](const char* name) { return std::cref(*find_encoding(name)); };
  for (const char* name : {"bf16", "q8_0"}) {
    for (const ExpertsShape& form : forms) {
      registry.put({"moe_experts", name, form.name}, experts, named(name), named(name), form);
    }
  }
  registry.put({"moe_experts/mixed/ragged"}, experts, named("f32"), named("f16"),
               ExpertsShape{"", Shape::ragged, 21, 43, 37, 2, 3, gelu, true});
  registry.put({"moe_experts/mixed/blocks"}, experts, named("q4_k"), named("q5_0"),
               ExpertsShape{"", Shape::plain, 9, 256, 96, 2, 3});
  registry.put({"moe_experts/f32/hidden_rows"}, experts, named("f32"), named("f32"),
               ExpertsShape{"", Shape::ragged, 21, 43, 37, 2, 3, silu, true, 1, true});
  registry.put({"moe_experts/int4/reordered"}, reordered_experts);
  registry.put({"moe_experts/scaled/gated"}, scaled_experts, true);
  registry.put({"moe_experts/scaled/ungated"}, scaled_experts, false);
  for (const Encoding& known : known_encodings()) {
    registry.put({"moe_experts", known.name, "exact"}, exact_experts, std::cref(known)).is_costly =
        true;
  }
}

}  // namespace

void add_expert_fixtures(FixtureRegistry& registry) {
  add_route_fixtures(registry);
  add_network_fixtures(registry);
  for (const auto& [name, shape] : shapes) registry.put({"moe_combine", name}, combine, shape);
}

}  // namespace tenon::conformance
