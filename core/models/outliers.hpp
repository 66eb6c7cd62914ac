// Where a few columns of a matmul's input are far larger than the rest, int8 activations would
// round the rest away. So those columns get a narrow matmul of their own, in floats, as in
// LLM.int8().
#pragma once

#include "core/graph/tensor.hpp"

namespace tenon {

/// weight * x = weight * (x times `mask`) + `columns` * (`selector` * x). Making it reads nothing.
struct OutlierSplit {
  Tensor mask;      ///< 0 for the outliers' columns, and 1 for the others.
  Tensor selector;  ///< A row for each outlier, with 1 in its column.
  Tensor columns;   ///< The outliers' columns of the weight, in f16.
};

/// The outliers are the columns with the largest `gain` in the norm that gives the input.
OutlierSplit split_outliers(const Tensor& weight, const Tensor& gain);

}  // namespace tenon
