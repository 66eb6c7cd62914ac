#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tenon {

class Graph;

/// An importance matrix (imatrix): the squared activations at each matrix's input, on calibration
/// text.
struct Importance {
  /// For a stack of experts, each has a count and a row of sums, unless all share one.
  struct Entry {
    std::vector<double> counts;  ///< The number of input rows.
    std::vector<double> sums;    ///< The sum of squares of each input column.

    /// The error weight of each column, for encode_rows(). Empty if the matrix was never used.
    std::vector<float> weights_of(size_t matrix) const;
  };

  std::map<std::string, Entry, std::less<>> entries;  ///< By the name of the tensor.
  std::string dataset;
  uint32_t windows = 0;
  uint32_t window_tokens = 0;
};

/// Estimates an imatrix without calibration text: a matrix that follows a norm gets large inputs
/// where the norm's gain or bias is large. It reads those vectors.
Importance guess_importance(const Graph& graph);

}  // namespace tenon
