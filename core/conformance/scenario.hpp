#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/conformance/matrix.hpp"
#include "core/conformance/random.hpp"
#include "core/graph/graph.hpp"
#include "core/runtime/image_span.hpp"
#include "core/support/token.hpp"

namespace tenon::conformance {

/// Each matrix has all of a scenario's rows, one sequence after another. In a value of output rows,
/// the others are not used.
using Values = std::map<ValueId, FloatMatrix>;

/// A graph and the data that goes through it, apart from how that is cut into steps.
struct Scenario {
  struct SequenceShape {
    uint32_t rows = 0;
    uint32_t outputs = 0;  ///< How many of the last rows are output rows.
    uint32_t first_position = 0;
    uint32_t adapter = 0;
    std::vector<ImageSpan> images;
  };
  /// Columns of NaN on either side of an input, which make it a slice of a wider value.
  struct Margins {
    uint32_t before = 0;
    uint32_t after = 0;
  };

  explicit Scenario(std::vector<SequenceShape> list, uint32_t shared = 0);

  uint32_t rows() const { return static_cast<uint32_t>(tokens.size()); }
  uint32_t first_row(size_t sequence) const;
  bool is_output(uint32_t row) const;
  uint32_t adapter_of(uint32_t row) const;

  /// Gives each sequence small images of several shapes, with text between them.
  void add_images();

  /// The image that holds a row, or that is the last before it; or null.
  const ImageSpan* image_up_to(uint32_t row) const;
  uint32_t position_of(uint32_t row) const;
  bool is_in_image(uint32_t row) const;

  Operand input(const FloatMatrix& matrix, Margins margins, RowSet row_set = RowSet::all);
  void keep(Operand result) { graph.keep(result.value); }
  void draw_tokens(uint32_t vocabulary, Random& random);

  std::vector<SequenceShape> sequences;
  uint32_t shared_rows;  ///< The second sequence begins with this many rows of the first.
  Graph graph;
  std::vector<TokenId> tokens;
  Values inputs;

  bool quantizes_exactly = false;  ///< If set, an int8 matmul must meet the f32 tolerance.
  bool exceeds_f16 = false;        ///< If set, kernels of class f16 are skipped.
  bool spreads_nan = false;        ///< If set, results must be NaN where the reference's are.
  bool is_unchunked = false;       ///< Its sequences cannot be cut into chunks.
  bool is_fused = false;           ///< Only the result of many nodes is kept.

 private:
  size_t sequence_of(uint32_t row) const;
};

FloatMatrix normal_matrix(uint32_t rows, uint32_t columns, Random& random);

/// The nearest thing to each row that int8 holds exactly, whatever the size of a kernel's blocks:
/// integers, with ±127 in every block of 32.
FloatMatrix quantize_exactly(FloatMatrix matrix);

/// The keys or values that a quantized cache rotates into these, which are whole blocks of 32.
FloatMatrix unrotate(FloatMatrix rotated);

}  // namespace tenon::conformance
