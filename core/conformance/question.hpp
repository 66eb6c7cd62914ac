// What the known-answer tests are written with.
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

/// A pseudo-random number below `count`, which is `index` itself if that is. A large matrix repeats
/// a few distinct rows in this order, so it is cheap to make and to multiply, yet has no period
/// that an index which wraps around could hide in.
uint32_t pick(uint32_t index, uint32_t count);

/// A weight of any height, whose rows repeat those of a small one.
struct TiledWeight {
  std::span<const float> operator[](uint32_t row) const {
    return distinct[pick(row, distinct.rows)];
  }

  Tensor tensor;
  Matrix distinct;
};

/// One op, with inputs whose answers are known.
struct Question : Scenario {
  Question(const Size& shape, const Random& source);

  /// A question with no rows and no data: only a graph, to ask a device whether it accepts it.
  static Question sketch(const Size& shape);

  uint32_t rows_per_sequence() const { return sequences.front().rows; }

  /// How many rows of its sequence come before this one.
  uint32_t offset_of(uint32_t row) const { return row % rows_per_sequence(); }
  uint32_t position_of(uint32_t row) const { return size.first_position + offset_of(row); }

  /// Normal numbers: `count` rows of them, or one for each of the question's.
  Matrix draw(uint32_t count, uint32_t columns);
  Matrix draw(uint32_t columns) { return draw(rows(), columns); }

  /// A few rows, and the input that repeats them: its row r is their row `pick(r, rows)`.
  Matrix draw_distinct(uint32_t columns);
  Operand tiled_input(const Matrix& distinct, RowSet row_set = RowSet::all);

  /// Its values are sized so that a product is about as large as its input.
  TiledWeight draw_matrix(const Encoding& encoding, uint32_t height, uint32_t columns);

  /// One row, spread a little around `mean`.
  Matrix draw_vector(uint32_t columns, float mean);
  WeightId add_vector(const Matrix& vector);

  template <class Element>
  void expect(Operand result, Element element) {
    keep(result);
    answers[result.value] = tabulate(rows(), result.columns, element);
  }

  /// Row r of the result is row `pick(r, distinct.rows)` of `distinct`.
  void expect_tiled(Operand result, const Matrix& distinct);

  Size size;
  Random random;
  Values answers;
  bool is_sketch = false;
  bool caches_history = false;  ///< Its history only goes through kv_write, and has no answers.
};

/// A dimension in which real models are far larger than a quick test.
enum class Axis { rows, sequences, columns, outputs, vocabulary, experts, context, position };

/// The power of two that a topic's tests go a little past on an axis, where a device accepts that.
struct Reach {
  Axis axis;
  uint32_t top;
};

/// One variant of one op.
struct Topic {
  using Form = std::function<void(Question&)>;

  std::string op;
  std::string variant;
  std::vector<Form> forms;  ///< The first that a device accepts is used.
  Size usual;
  std::vector<Reach> reaches;

  /// Topics of one op and family tend to share a kernel's indexing. So only the first that a device
  /// accepts goes to the top of its reaches, and the rest go past the sizes that break most often.
  std::string family;
  uint32_t fewest_columns = 32;  ///< While another axis is large.
};

/// The default step has 512 rows, and a user may raise that.
inline constexpr Reach long_step{Axis::rows, 1024};
inline constexpr Reach full_step{Axis::rows, 512};
inline constexpr Reach full_batch{Axis::sequences, 512};

/// Over wider rows, an honest sum in f32 nears the tolerance of that class.
inline constexpr Reach wide_input{Axis::columns, 16'384};
inline constexpr uint32_t largest_vocabulary = 262'144;

std::vector<Topic> all_topics();
void add_dense_topics(std::vector<Topic>& topics);
void add_attention_topics(std::vector<Topic>& topics);

/// Those of adapters, experts and recurrence.
void add_layer_topics(std::vector<Topic>& topics);

double dot(std::span<const float> a, std::span<const float> b);

/// x Wᵀ
Matrix product(const Matrix& x, const TiledWeight& weight);

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// The next width that is whole blocks of the encoding.
inline uint32_t whole_blocks(uint32_t columns, const Encoding& encoding) {
  return (columns + encoding.block_weights - 1) / encoding.block_weights * encoding.block_weights;
}

}  // namespace tenon::conformance
