#pragma once

#include <cstddef>

#include <tenon/abi/ops.h>

namespace tenon::cpu {

/// y = f(x) * factor, as in a gated MLP (SwiGLU, GeGLU), or f(x) if `factor` is null. `y` may be
/// `x`.
void activate(const tenon_activation_attributes& op, const float* x, const float* factor, float* y,
              size_t count);

}  // namespace tenon::cpu
