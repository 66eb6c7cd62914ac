#include <array>
#include <cmath>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

struct ConvShape {
  const char* name;
  Shape shape;
  uint32_t columns;
  uint32_t taps;
  bool is_biased = false;
};

Scenario causal_conv1d(const ConvShape& form, Random& random) {
  Scenario s = three_histories(101);
  Affine filter{vector(s, form.taps * form.columns, 0, random)};
  if (form.is_biased) filter.bias = vector(s, form.columns, 0, random);
  const Operand x = input(s, form.shape, form.columns, random);
  s.keep(s.graph.causal_conv1d("causal_conv1d", x, filter, {form.taps}));
  return s;
}

struct DeltaShape {
  const char* name;
  Shape shape;  ///< If extreme, the gates of all heads but the first are far into saturation.
  uint32_t rows;
  uint32_t key_heads;
  uint32_t heads;
  uint32_t key_dim;
  uint32_t value_dim;
};

/// Each head has length 1, which keeps the state bounded.
FloatMatrix unit_heads(uint32_t rows, uint32_t heads, uint32_t dim, Random& random) {
  FloatMatrix matrix = normal_matrix(rows, heads * dim, random);
  for (size_t first = 0; first < matrix.values.size(); first += dim) {
    const std::span head(&matrix.values[first], dim);
    float squares = 0;
    for (const float x : head) squares += x * x;
    for (float& x : head) x /= std::sqrt(squares);
  }
  return matrix;
}

Scenario gated_delta(uint32_t head_order, const DeltaShape& form, Random& random) {
  Scenario s = three_histories(form.rows);
  const Scenario::Margins margins{form.shape == Shape::ragged ? 3U : 0U};
  const FloatMatrix keys = unit_heads(s.rows(), form.key_heads, form.key_dim, random);
  // A query is correlated with its key, or else a sequence's first result could cancel to zero.
  const FloatMatrix queries = tabulate(keys.rows, keys.columns, [&](uint32_t row, uint32_t i) {
    return keys[row][i] + random.normal() / std::sqrt(form.key_dim);
  });
  const auto gate = [&] {
    const auto draw = [&](uint32_t, uint32_t head) {
      return random.normal() * (form.shape == Shape::extreme && head > 0 ? 100.0F : 1.0F);
    };
    return s.input(tabulate(s.rows(), form.heads, draw), margins);
  };
  const DeltaInputs inputs{
      s.input(queries, margins), s.input(keys, margins),
      s.input(normal_matrix(s.rows(), form.heads * form.value_dim, random), margins), gate(),
      gate()};
  const WeightId rates = decay_rates(s, form.heads);
  s.keep(s.graph.gated_delta("gated_delta", inputs, rates, vector(s, form.heads, 0, random),
                             {head_order, form.key_heads}));
  return s;
}

/// In `form`, the key heads are the groups, and the keys' size is that of the state.
Scenario selective_scan(const DeltaShape& form, Random& random) {
  Scenario s = three_histories(form.rows);
  const Scenario::Margins margins{form.shape == Shape::ragged ? 3U : 0U};
  const auto draw_step = [&](uint32_t, uint32_t head) {
    return random.normal() * (form.shape == Shape::extreme && head > 0 ? 100.0F : 1.0F);
  };
  const auto unit_groups = [&] {
    return s.input(unit_heads(s.rows(), form.key_heads, form.key_dim, random), margins);
  };
  const ScanInputs inputs{
      s.input(normal_matrix(s.rows(), form.heads * form.value_dim, random), margins), unit_groups(),
      unit_groups(), s.input(tabulate(s.rows(), form.heads, draw_step), margins)};
  const ScanWeights weights{decay_rates(s, form.heads), vector(s, form.heads, 0, random),
                            vector(s, form.heads, 1, random)};
  s.keep(s.graph.selective_scan("selective_scan", inputs, weights, {form.key_heads}));
  return s;
}

Scenario compress(const tenon_compress_attributes& op, Shape shape, Random& random) {
  Scenario s = three_histories(2 * op.stride + 70);
  const uint32_t columns = shape == Shape::ragged ? 2 * 53 : 128;
  const Operand values = input(s, shape, columns, random);
  const Operand gates = input(s, shape == Shape::extreme ? Shape::plain : shape, columns, random);
  s.keep(
      s.graph.compress("compress", values, gates, vector(s, op.stride * columns, 0, random), op));
  return s;
}

}  // namespace

void add_recurrence_fixtures(FixtureRegistry& registry) {
  static constexpr std::array filters{
      ConvShape{"plain", Shape::plain, 256, 4},    ConvShape{"ragged", Shape::ragged, 301, 3, true},
      ConvShape{"taps2", Shape::plain, 64, 2},     ConvShape{"taps9", Shape::plain, 64, 9, true},
      ConvShape{"extreme", Shape::extreme, 64, 4},
  };
  for (const ConvShape& form : filters) {
    registry.put({"causal_conv1d", form.name}, causal_conv1d, form);
  }
  for (const auto& [name, shape] : shapes) {
    if (shape == Shape::outputs) continue;
    registry.put({"compress/plain", name}, compress, tenon_compress_attributes{48, 0}, shape);
    registry.put({"compress/overlapping", name}, compress, tenon_compress_attributes{5, 1}, shape);
  }
  static constexpr std::array forms{
      DeltaShape{"head16_long", Shape::plain, 300, 2, 6, 16, 16},
      DeltaShape{"head32_64", Shape::plain, 70, 2, 4, 32, 64},
      DeltaShape{"ragged", Shape::ragged, 70, 3, 6, 13, 53},
      DeltaShape{"extreme", Shape::extreme, 70, 2, 4, 16, 32},
  };
  for (const DeltaShape& form : forms) {
    registry.put({"gated_delta/grouped", form.name}, gated_delta, TENON_HEADS_GROUPED, form);
    registry.put({"gated_delta/tiled", form.name}, gated_delta, TENON_HEADS_TILED, form);
    registry.put({"selective_scan", form.name}, selective_scan, form);
  }
  registry.put({"selective_scan/state128"}, selective_scan,
               DeltaShape{"", Shape::plain, 37, 1, 3, 128, 80});
  registry.put({"gated_delta/grouped/head128"}, gated_delta, TENON_HEADS_GROUPED,
               DeltaShape{"", Shape::plain, 37, 2, 2, 128, 128});
}

}  // namespace tenon::conformance
