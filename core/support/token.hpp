#pragma once

#include <cstdint>

namespace tenon {

/// An index into a model's vocabulary.
using TokenId = int32_t;

}  // namespace tenon
