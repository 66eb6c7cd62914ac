#pragma once

#include <cstdint>

#include "core/conformance/matrix.hpp"
#include "core/conformance/random.hpp"
#include "core/graph/tensor.hpp"

namespace tenon::conformance {

/// What a synthetic weight holds. Its codes are random, except where noted.
enum class Fill {
  product,    ///< Sized so that a product is about as large as its input.
  unit,       ///< Values of about 1.
  huge,       ///< Scales near the top of f16's range.
  tiny,       ///< Scales that are subnormal in f16.
  any_scale,  ///< Each block's scale is from anywhere in that range.
  saturating  ///< The largest group scales, and rows of only the highest or the lowest code.
};

/// An encoded weight, and the values that it was built to decode to.
struct KnownWeight {
  Tensor tensor;
  FloatMatrix values;
};

/// The one that most files have, or none for an encoding that is not grouped.
Grouping usual_grouping(const Encoding& encoding);

/// Without a `grouping`, it gets the usual one.
KnownWeight make_weight(const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                        Random& random, Grouping grouping = {});

/// A matrix of `rows` rows, which cycles through those of `few`. Encoding as many would be slow.
Tensor repeat_rows(const Tensor& few, uint32_t rows);

/// An f32 vector, spread a little around `mean`.
KnownWeight make_vector(uint32_t columns, float mean, Random& random);

}  // namespace tenon::conformance
