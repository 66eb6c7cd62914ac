#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

Scenario select_rows(Shape shape, Random& random) {
  Scenario s({{37, 3}, {11, 0}, {5, 5}, {1, 1}});
  const uint32_t columns = shape == Shape::ragged ? 301 : 256;
  s.keep(s.graph.select_rows("select_rows", input(s, shape, columns, random)));
  return s;
}

/// The rows that are not supplied hold NaN.
Scenario supply_rows(uint32_t mode, Shape shape, Random& random) {
  Scenario s({{47, 12}, {11, 3}, {1, 1}});
  s.add_images();
  const uint32_t columns = shape == Shape::ragged ? 1101 : 256;
  const Operand x = input(s, shape, columns, random);
  const Operand rows = input(s, shape, columns, random);
  for (uint32_t row = 0; row < s.rows(); ++row) {
    if (s.is_in_image(row)) continue;
    std::ranges::fill(s.inputs.at(rows.value)[row], std::numeric_limits<float>::quiet_NaN());
  }
  s.keep(s.graph.supply_rows("supply_rows", x, rows, {mode}));
  return s;
}

struct NormShape {
  const char* name;
  Shape shape;
  uint32_t width;
  uint32_t runs;
  bool biased;
};

Scenario norm(uint32_t kind, const NormShape& form, Random& random) {
  Scenario s = three_sequences();
  Affine gain{vector(s, form.width, 1, random)};
  if (form.biased) gain.bias = vector(s, form.width, 0, random);
  const Operand x = input(s, form.shape, form.width * form.runs, random);
  // This row's mean is far from zero, and that of the others is close to it.
  for (float& element : s.inputs.at(x.value)[35]) element += 4;
  s.keep(s.graph.norm("norm", x, gain, {kind, form.width, form.runs == 1 ? 1e-5F : 1e-2F}));
  return s;
}

Scenario activation(const tenon_activation_attributes& function, bool gated, Shape shape,
                    Random& random) {
  Scenario s = three_sequences();
  const uint32_t columns = shape == Shape::ragged ? 1101 : 256;
  const Operand x = input(s, shape, columns, random);
  const auto factor = gated ? std::optional(input(s, shape, columns, random)) : std::nullopt;
  s.keep(s.graph.activation("activation", x, factor, function));
  return s;
}

/// A minimum or a maximum easily turns a NaN into a bound, which would hide a broken model.
Scenario activation_of_nan(const tenon_activation_attributes& function, Random& random) {
  Scenario s = activation(function, true, Shape::plain, random);
  s.spreads_nan = true;
  for (auto& [id, matrix] : s.inputs) matrix[5][id] = std::numeric_limits<float>::quiet_NaN();
  return s;
}

enum class Factors { for_each_column, for_each_head, one };

Scenario mul(bool by_vector, Factors factors, Shape shape, Random& random) {
  Scenario s = three_sequences();
  const Operand x = input(s, shape, shape == Shape::ragged ? 1101 : 256, random);
  const uint32_t heads = shape == Shape::ragged ? 3 : 4;
  const uint32_t columns = std::array{x.columns, heads, 1U}[static_cast<size_t>(factors)];
  s.keep(by_vector ? s.graph.mul_by_vector("mul", x, vector(s, columns, 2, random))
                   : s.graph.mul("mul", x, input(s, shape, columns, random)));
  return s;
}

Scenario add(Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t columns = shape == Shape::ragged ? 1101 : 256;
  const Operand a = input(s, shape, columns, random);
  s.keep(s.graph.add("add", a, input(s, shape, columns, random)));
  return s;
}

/// Even a plugin with one op may get a segment with private values, or a value twice in a node.
Scenario chained_add(Random& random) {
  Scenario s = three_sequences();
  const Operand x = input(s, Shape::plain, 256, random);
  const Operand twice = s.graph.add("first", x, x);
  const Operand sum = s.graph.add("second", twice, input(s, Shape::plain, 256, random));
  s.keep(s.graph.add("third", sum.slice(0, 128), twice.slice(128, 128)));
  return s;
}

struct RopeShape {
  const char* name;
  Shape shape;
  uint32_t head_dim;
  uint32_t pairs;
  float scale;
  bool has_axes = false;
  uint32_t stride = 1;
};

Scenario rope(uint32_t pairing, const RopeShape& form, Random& random) {
  Scenario s({{form.has_axes ? 50U : 37U, 3}, {11, 2, 1'000'000}, {5, 0, 65'533}, {1, 1, 4095}});
  const FloatMatrix frequencies = tabulate(1, form.pairs, [&](uint32_t, uint32_t pair) {
    return std::pow(5e5, -1.0 * pair / form.pairs);
  });
  const WeightId weight = s.graph.add_weight(tensor_from_floats("frequencies", frequencies[0]));
  std::optional<WeightId> axes;
  if (form.has_axes) {
    s.add_images();
    const FloatMatrix drawn =
        tabulate(1, form.pairs, [&](auto, auto) { return random.between(0, TENON_AXES - 1); });
    axes = s.graph.add_weight(tensor_from_floats("axes", drawn[0]));
  }
  const Operand x = input(s, form.shape, 3 * form.head_dim, random);
  const tenon_rope_attributes op{pairing, form.head_dim, form.scale};
  s.keep(form.stride > 1 ? s.graph.strided_rope("rope", x, weight, {op, form.stride})
                         : s.graph.rope("rope", x, weight, op, axes));
  return s;
}

void add_norm_fixtures(FixtureRegistry& registry) {
  static constexpr std::array forms{
      NormShape{"plain", Shape::plain, 1024, 1, false},
      NormShape{"biased", Shape::plain, 768, 1, true},
      NormShape{"ragged", Shape::ragged, 301, 1, true},
      NormShape{"heads", Shape::plain, 128, 4, false},
      NormShape{"ragged_heads", Shape::ragged, 20, 3, false},
      NormShape{"output_rows", Shape::outputs, 256, 1, false},
      NormShape{"extreme", Shape::extreme, 256, 1, false},
  };
  for (const NormShape& form : forms) {
    registry.put({"norm/rms", form.name}, norm, TENON_NORM_RMS, form);
    registry.put({"norm/layer", form.name}, norm, TENON_NORM_LAYER, form);
    registry.put({"norm/l2_clip", form.name}, norm, TENON_NORM_L2_CLIP, form);
  }
}

void add_activation_fixtures(FixtureRegistry& registry) {
  // The limits are low enough to matter, and the slope is not the usual one.
  static constexpr std::array<std::pair<const char*, tenon_activation_attributes>, 12> functions{{
      {"silu", {TENON_ACTIVATION_SILU}},
      {"gelu_tanh", {TENON_ACTIVATION_GELU_TANH}},
      {"gelu_erf", {TENON_ACTIVATION_GELU_ERF}},
      {"sigmoid", {TENON_ACTIVATION_SIGMOID}},
      {"relu_squared", {TENON_ACTIVATION_RELU_SQUARED}},
      {"soft_cap", {TENON_ACTIVATION_SOFT_CAP, 3}},
      {"clamp", {TENON_ACTIVATION_CLAMP, 1.25F}},
      {"clip", {TENON_ACTIVATION_CLIP, 1.25F, -0.5F}},
      {"clamped_swiglu", {TENON_ACTIVATION_CLAMPED_SWIGLU, 1.25F, 1.5F}},
      {"clamped_silu", {TENON_ACTIVATION_CLAMPED_SILU, 1.25F}},
      {"capped_swiglu", {TENON_ACTIVATION_CAPPED_SWIGLU, 1.25F, 1.5F}},
      {"signed_sqrt", {TENON_ACTIVATION_SIGNED_SQRT, 0.25F}},
  }};
  for (const auto& [variant, function] : functions) {
    const std::string gated = std::string("gated_") + variant;
    for (const auto& [name, shape] : shapes) {
      if (!needs_factor(function)) {
        registry.put({"activation", variant, name}, activation, function, false, shape);
      }
      registry.put({"activation", gated, name}, activation, function, true, shape);
    }
    registry.put({"activation", gated, "nan"}, activation_of_nan, function).is_costly = true;
  }
}

void add_arithmetic_fixtures(FixtureRegistry& registry) {
  for (const auto& [name, shape] : shapes) registry.put({"add", name}, add, shape);
  registry.put({"add/chained"}, chained_add);
  for (const auto& [name, shape] : shapes) {
    registry.put({"mul/value", name}, mul, false, Factors::for_each_column, shape);
    registry.put({"mul/column", name}, mul, false, Factors::one, shape);
    registry.put({"mul/vector", name}, mul, true, Factors::for_each_column, shape);
    registry.put({"mul/constant", name}, mul, true, Factors::one, shape);
    registry.put({"mul/heads", name}, mul, false, Factors::for_each_head, shape);
    registry.put({"mul/vector_of_heads", name}, mul, true, Factors::for_each_head, shape);
  }
}

void add_rope_fixtures(FixtureRegistry& registry) {
  static constexpr std::array forms{
      RopeShape{"head16", Shape::plain, 16, 8, 1},
      RopeShape{"head64", Shape::plain, 64, 32, 1},
      RopeShape{"head80_partial", Shape::ragged, 80, 13, 1.25F},
      RopeShape{"head128_scaled", Shape::plain, 128, 64, 1.25F},
      RopeShape{"head256_partial", Shape::plain, 256, 32, 1},
      RopeShape{"output_rows", Shape::outputs, 64, 32, 1},
      RopeShape{"extreme", Shape::extreme, 64, 32, 1},
      RopeShape{"axes_head72", Shape::ragged, 72, 36, 1, true},
      RopeShape{"axes_output_rows", Shape::outputs, 256, 32, 1.25F, true},
      RopeShape{"stride5", Shape::ragged, 64, 16, 1, false, 5},
  };
  for (const RopeShape& form : forms) {
    registry.put({"rope/halves", form.name}, rope, TENON_ROPE_HALVES, form);
    registry.put({"rope/adjacent", form.name}, rope, TENON_ROPE_ADJACENT, form);
  }
}

}  // namespace

void add_rowwise_fixtures(FixtureRegistry& registry) {
  for (const auto& [name, shape] : shapes) {
    if (shape != Shape::outputs) registry.put({"select_rows", name}, select_rows, shape);
    registry.put({"supply_rows/replaces", name}, supply_rows, TENON_SUPPLY_REPLACES, shape);
    registry.put({"supply_rows/adds", name}, supply_rows, TENON_SUPPLY_ADDS, shape);
  }
  add_norm_fixtures(registry);
  add_activation_fixtures(registry);
  add_arithmetic_fixtures(registry);
  add_rope_fixtures(registry);
}

}  // namespace tenon::conformance
