#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/graph/encoding.hpp"

namespace tenon {

/// The encodings that encode_rows() writes.
std::vector<const Encoding*> writable_encodings();

/// Whether an importance matrix changes how this encoding is quantized.
bool heeds_importance(const Encoding& encoding);

/// The largest magnitude that may be given to encode_rows().
float largest_encodable(const Encoding& encoding);

/// Quantizes whole rows of `columns`, which is a multiple of the block. `importance` is empty, or
/// has the weight of each column's squared error, from an imatrix, with a mean near 1.
std::vector<std::byte> encode_rows(const Encoding& encoding, std::span<const float> values,
                                   size_t columns, std::span<const float> importance = {});

}  // namespace tenon
