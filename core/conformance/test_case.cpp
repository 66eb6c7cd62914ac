#include "core/conformance/test_case.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/conformance/weights.hpp"

namespace tenon::conformance {
namespace {

/// Wide rows are costly to generate, and a test of width needs few different ones.
uint32_t distinct_rows(uint32_t columns) { return std::clamp(65'536 / columns, 8U, 64U); }

std::vector<Scenario::SequenceShape> sequences_of(const Size& size) {
  const uint32_t rows = size.rows / size.sequences;
  const Scenario::SequenceShape each{size.history + rows, rows / 2, size.first_position};
  std::vector<Scenario::SequenceShape> all(size.sequences, each);
  return all;
}

/// Drawing from a table is ten times as fast as the Box-Muller transform.
const FloatMatrix& normal_table() {
  static const FloatMatrix table = [] {
    Random random(0, "normal table");
    return normal_matrix(1, 4096, random);
  }();
  return table;
}

FloatMatrix tile(const FloatMatrix& distinct, uint32_t rows) {
  FloatMatrix all(rows, distinct.columns);
  for (uint32_t row = 0; row < rows; ++row) {
    std::ranges::copy(distinct[tile_index(row, distinct.rows)], all[row].begin());
  }
  return all;
}

}  // namespace

uint32_t tile_index(uint32_t index, uint32_t count) {
  if (index < count) return index;
  return static_cast<uint32_t>((Random(index, "").bits() >> 32) * count >> 32);
}

TestCase::TestCase(const Size& shape, const Random& source)
    : Scenario(sequences_of(shape)), size(shape), random(source) {}

TestCase TestCase::graph_only(const Size& shape) {
  TestCase tc({.rows = 0}, Random(0, ""));
  tc.size = shape;
  tc.is_graph_only = true;
  return tc;
}

FloatMatrix TestCase::draw(uint32_t count, uint32_t columns) {
  FloatMatrix matrix(count, columns);
  const std::vector<float>& table = normal_table().values;
  if (is_graph_only) return matrix;
  for (float& x : matrix.values) x = table[random.bits() % 4096];
  return matrix;
}

FloatMatrix TestCase::draw_distinct(uint32_t columns) {
  return draw(std::min(rows(), distinct_rows(columns)), columns);
}

Operand TestCase::tiled_input(const FloatMatrix& distinct, RowSet row_set) {
  const Operand whole = graph.add_input(distinct.columns, row_set);
  inputs[whole.value] = tile(distinct, rows());
  return whole;
}

void TestCase::expect_tiled(Operand result, const FloatMatrix& distinct) {
  keep(result);
  expected[result.value] = tile(distinct, rows());
}

TiledWeight TestCase::draw_matrix(const Encoding& encoding, uint32_t height, uint32_t columns) {
  Tensor tensor{"matrix", &encoding, height, columns, {}, usual_grouping(encoding)};
  if (is_graph_only) return {tensor};
  const uint32_t count = std::min(height, distinct_rows(columns));
  KnownWeight known = make_weight(encoding, count, columns, Fill::product, random);
  const size_t row_bytes = tensor.row_bytes();
  tensor.read = [read = known.tensor.read, count, row_bytes](size_t row, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(row_bytes)) {
      read(tile_index(static_cast<uint32_t>(row++), count), out.first(row_bytes));
    }
  };
  return {std::move(tensor), std::move(known.values)};
}

FloatMatrix TestCase::draw_vector(uint32_t columns, float mean) {
  FloatMatrix vector = draw(1, columns);
  for (float& x : vector.values) x = mean + x / 4;
  return vector;
}

WeightId TestCase::add_vector(const FloatMatrix& vector) {
  return graph.add_weight(tensor_from_floats("vector", vector[0]));
}

std::vector<TestSuite> all_suites() {
  std::vector<TestSuite> suites;
  add_dense_suites(suites);
  add_layer_suites(suites);
  add_attention_suites(suites);
  add_run_suites(suites);
  add_latent_suites(suites);
  for (TestSuite& suite : suites) {
    // Every op sees the step's positions, and its plan the context limit, even if it needs neither.
    const bool has_positions = std::ranges::any_of(suite.targets, [](SizeTarget target) {
      return target.axis == Axis::position || target.axis == Axis::context;
    });
    if (!has_positions && !suite.targets.empty() && suite.op != "attention") {
      suite.targets.push_back({Axis::position, 4096});
    }
  }
  return suites;
}

double dot(std::span<const float> a, std::span<const float> b) {
  std::array<double, 4> sums{};  // Independent sums overlap in the pipeline.
  size_t i = 0;
  for (; i + sums.size() <= a.size(); i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane)
      sums[lane] += double{a[i + lane]} * b[i + lane];
  }
  for (; i < a.size(); ++i) sums[0] += double{a[i]} * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

FloatMatrix product(const FloatMatrix& x, const TiledWeight& weight) {
  const FloatMatrix few = tabulate(x.rows, weight.distinct.rows, [&](uint32_t row, uint32_t i) {
    return dot(x[row], weight.distinct[i]);
  });
  return tabulate(x.rows, weight.tensor.rows,
                  [&](uint32_t row, uint32_t i) { return few[row][tile_index(i, few.columns)]; });
}

}  // namespace tenon::conformance
