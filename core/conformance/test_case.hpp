// The test cases and suites of the known-answer tests, which the probe and the kit share.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

/// The shape of a test. An op ignores the fields that it has no use for.
struct Size {
  uint32_t rows = 14;  ///< Of a step, in equal parts from each sequence.
  uint32_t columns = 256;
  uint32_t outputs = 0;  ///< The rows of a matrix or a table; 0 for an op that has none.
  uint32_t sequences = 1;
  uint32_t experts = 2;
  uint32_t first_position = 0;
  uint32_t history = 0;  ///< Positions that are prefilled before the step, in whole pages.

  bool has_default_limits = false;  ///< Compiled for a model's usual step, however few its rows.

  bool operator==(const Size&) const = default;
};

/// Hashes `index` into [0, count); an index below `count` maps to itself. A large matrix repeats a
/// few distinct rows in this order. That makes it cheap to build and to multiply, and unlike a
/// modulo it has no period that could hide an index that wraps around.
uint32_t tile_index(uint32_t index, uint32_t count);

/// A weight of any height, whose rows repeat those of a small one.
struct TiledWeight {
  std::span<const float> operator[](uint32_t row) const {
    return distinct[tile_index(row, distinct.rows)];
  }

  Tensor tensor;
  FloatMatrix distinct;
};

/// One op, with inputs whose answers are known.
struct TestCase : Scenario {
  TestCase(const Size& shape, const Random& source);

  /// A case with a graph but no data, for asking a device whether it supports the size.
  static TestCase graph_only(const Size& shape);

  uint32_t rows_per_sequence() const { return sequences.front().rows; }

  /// How many rows of its sequence come before this one.
  uint32_t offset_of(uint32_t row) const { return row % rows_per_sequence(); }

  /// Normal numbers: `count` rows of them, or one for each row of the case.
  FloatMatrix draw(uint32_t count, uint32_t columns);
  FloatMatrix draw(uint32_t columns) { return draw(rows(), columns); }

  /// Draws a few rows; tiled_input() repeats them, in the order of tile_index(), to fill the step.
  FloatMatrix draw_distinct(uint32_t columns);
  Operand tiled_input(const FloatMatrix& distinct, RowSet row_set = RowSet::all);

  /// Its values are sized so that a product is about as large as its input.
  TiledWeight draw_matrix(const Encoding& encoding, uint32_t height, uint32_t columns);

  /// One row, spread a little around `mean`.
  FloatMatrix draw_vector(uint32_t columns, float mean);
  WeightId add_vector(const FloatMatrix& vector);

  template <class Element>
  void expect(Operand result, Element element) {
    keep(result);
    expected[result.value] = tabulate(rows(), result.columns, element);
  }

  /// Row r of the result is row `tile_index(r, distinct.rows)` of `distinct`.
  void expect_tiled(Operand result, const FloatMatrix& distinct);

  Size size;
  Random random;
  Values expected;
  bool is_graph_only = false;
  bool caches_history = false;  ///< The history only runs kv_write, and is not checked.
};

/// A dimension in which real models are far larger than a quick test.
enum class Axis { rows, sequences, columns, outputs, vocabulary, experts, context, position };

/// A suite's largest test on an axis goes a little past `top`, a power of two, if the device
/// allows.
struct SizeTarget {
  Axis axis;
  uint32_t top;
};

/// The known-answer tests of one variant of one op, parameterized by size.
struct TestSuite {
  using Generator = std::function<void(TestCase&)>;

  std::string op;
  std::string variant;
  std::vector<Generator> generators;  ///< The first that a device accepts is used.
  Size default_size;
  std::vector<SizeTarget> targets;

  /// Suites of one op and family tend to share a kernel's indexing. So only the first that a device
  /// accepts is tested up to its targets. The rest stop past the sizes that break most often.
  std::string family;
  uint32_t fewest_columns = 32;  ///< While another axis is large.
};

/// The default step has 512 rows, and a user may raise that.
inline constexpr SizeTarget long_step{Axis::rows, 1024};
inline constexpr SizeTarget full_step{Axis::rows, 512};
inline constexpr SizeTarget full_batch{Axis::sequences, 512};

/// Over wider rows, the rounding error of a correct f32 sum nears the tolerance of that class.
inline constexpr SizeTarget wide_input{Axis::columns, 16'384};
inline constexpr uint32_t largest_vocabulary = 262'144;

std::vector<TestSuite> all_suites();
void add_dense_suites(std::vector<TestSuite>& suites);
void add_attention_suites(std::vector<TestSuite>& suites);
void add_latent_suites(std::vector<TestSuite>& suites);
void add_run_suites(std::vector<TestSuite>& suites);

/// LoRA, mixture of experts and recurrence.
void add_layer_suites(std::vector<TestSuite>& suites);

double dot(std::span<const float> a, std::span<const float> b);

/// x Wᵀ
FloatMatrix product(const FloatMatrix& x, const TiledWeight& weight);

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// The next width that is whole blocks of the encoding.
inline uint32_t whole_blocks(uint32_t columns, const Encoding& encoding) {
  return (columns + encoding.block_weights - 1) / encoding.block_weights * encoding.block_weights;
}

}  // namespace tenon::conformance
