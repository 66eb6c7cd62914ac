#include "core/conformance/scenario.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace tenon::conformance {
namespace {

float& largest_of(std::span<float> values) {
  return *std::ranges::max_element(values, {}, [](float x) { return std::abs(x); });
}

}  // namespace

Scenario::Scenario(std::vector<SequenceShape> list, uint32_t shared)
    : sequences(std::move(list)), shared_rows(shared) {
  tokens.resize(first_row(sequences.size()));
}

uint32_t Scenario::first_row(size_t sequence) const {
  uint32_t row = 0;
  for (size_t i = 0; i < sequence; ++i) row += sequences[i].rows;
  return row;
}

bool Scenario::is_output(uint32_t row) const {
  for (const SequenceShape& sequence : sequences) {
    if (row < sequence.rows) return row >= sequence.rows - sequence.outputs;
    row -= sequence.rows;
  }
  return false;
}

size_t Scenario::sequence_of(uint32_t row) const {
  size_t sequence = 0;
  while (row >= sequences[sequence].rows) row -= sequences[sequence++].rows;
  return sequence;
}

uint32_t Scenario::adapter_of(uint32_t row) const { return sequences[sequence_of(row)].adapter; }

uint32_t Scenario::position_of(uint32_t row) const {
  const size_t sequence = sequence_of(row);
  return sequences[sequence].first_position + row - first_row(sequence);
}

void Scenario::add_images() {
  struct Layout {
    uint32_t text_before, height, width, block;
  };
  // The second follows the first directly, and the third crosses a page.
  static constexpr auto layouts = std::to_array<Layout>(
      {{1, 2, 3, 1}, {0, 3, 1, 1}, {5, 4, 6, 2}, {2, 1, 7, 1}, {9, 9, 8, 1}, {3, 17, 16, 1}});
  for (SequenceShape& sequence : sequences) {
    uint32_t end = sequence.first_position;
    for (size_t i = 0;; ++i) {
      const auto [text_before, height, width, block] = layouts[i % layouts.size()];
      ImageSpan span{end + text_before, height * width, width, block, end + text_before};
      end = span.end();
      if (end > sequence.first_position + sequence.rows) break;
      if (i > 0) span.origin = sequence.images.back().coordinates_at(span.first)[0];
      sequence.images.push_back(span);
    }
  }
}

const ImageSpan* Scenario::image_up_to(uint32_t row) const {
  return span_up_to(sequences[sequence_of(row)].images, position_of(row));
}

bool Scenario::is_in_image(uint32_t row) const {
  const ImageSpan* image = image_up_to(row);
  return image != nullptr && position_of(row) < image->end();
}

Operand Scenario::input(const FloatMatrix& matrix, Margins margins, RowSet row_set) {
  FloatMatrix wide(rows(), margins.before + matrix.columns + margins.after,
                   std::numeric_limits<float>::quiet_NaN());
  const uint32_t second = first_row(1);
  for (uint32_t row = 0; row < rows(); ++row) {
    const bool is_shared = row >= second && row < second + shared_rows;
    std::ranges::copy(matrix[is_shared ? row - second : row], &wide[row][margins.before]);
  }
  const Operand whole = graph.add_input(wide.columns, row_set);
  inputs[whole.value] = std::move(wide);
  return whole.slice(margins.before, matrix.columns);
}

void Scenario::draw_tokens(uint32_t vocabulary, Random& random) {
  const auto last = static_cast<TokenId>(vocabulary - 1);
  for (TokenId& token : tokens) token = random.between(0, last);
  tokens.front() = 0;
  tokens.back() = last;
  std::copy_n(tokens.begin(), shared_rows, tokens.begin() + first_row(1));
}

FloatMatrix normal_matrix(uint32_t rows, uint32_t columns, Random& random) {
  return tabulate(rows, columns, [&](uint32_t, uint32_t) { return random.normal(); });
}

FloatMatrix quantize_exactly(FloatMatrix matrix) {
  constexpr uint32_t block = 32;
  for (uint32_t index = 0; index < matrix.rows; ++index) {
    const std::span<float> row = matrix[index];
    const float largest = std::abs(largest_of(row));
    for (float& x : row) x = largest == 0 ? 0 : std::round(x / largest * 127);
    for (uint32_t first = 0; first < matrix.columns; first += block) {
      float& peak = largest_of(row.subspan(first, std::min(block, matrix.columns - first)));
      peak = std::copysign(127.0F, peak);
    }
  }
  return matrix;
}

/// The fast Walsh-Hadamard transform, which is its own inverse but for a factor.
FloatMatrix unrotate(FloatMatrix rotated) {
  constexpr size_t block = 32;
  std::vector<float>& x = rotated.values;
  for (size_t gap = 1; gap < block; gap *= 2) {
    for (size_t first = 0; first < x.size(); first += 2 * gap) {
      for (size_t i = first; i < first + gap; ++i) {
        x[i + gap] = std::exchange(x[i], x[i] + x[i + gap]) - x[i + gap];
      }
    }
  }
  for (float& element : x) element /= block;
  return rotated;
}

}  // namespace tenon::conformance
