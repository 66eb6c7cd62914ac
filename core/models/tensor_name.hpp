#pragma once

#include <string_view>

namespace tenon {

/// How a file holds a weight, where that is not how a Checkpoint wants it.
enum class TensorForm {
  plain,             ///< A vector, which is widened to f32, or a matrix with one row per output.
  transposed,        ///< A matrix with one row per input.
  stack,             ///< A matrix for each expert. They are concatenated by rows.
  transposed_stack,  ///< The same, of transposed matrices.
  vectors,           ///< A vector for each expert. They become the rows of an f32 matrix.
  gain,              ///< A norm's weights, which some families store less an offset.
  log_decay,         ///< The logarithms of negated decay rates (`A_log`).
  filter,            ///< A row of taps for each channel. It becomes a vector, [taps][channels].
  integers,          ///< A table of indexes, in I32 or I64.
};

/// A name in a file and its role in a Checkpoint, both without ".weight" or ".bias". Each '#'
/// stands for a number: a layer's, and then an expert's. In a file, "_bias" counts as ".bias", and
/// a name with neither ending is a weight's.
struct TensorName {
  std::string_view stored;
  std::string_view role;
  TensorForm form = TensorForm::plain;
  bool is_bare =
      false;  ///< It is written without ".weight". A bias takes the next name for its role.
};

}  // namespace tenon
