#pragma once

#include <cstddef>

#include <tenon/abi/ops.h>

namespace tenon::cpu {

/// y = f(x) * factor, or just f(x) if `factor` is null. `y` may be `x`.
void activate(const tenon_activation_attributes& op, const float* x, const float* factor, float* y,
              size_t count);

}  // namespace tenon::cpu
