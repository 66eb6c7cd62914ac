// The order of the precision classes, for a plugin that has kernels of several.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include <tenon/abi/backend.h>

namespace tenon::plugin {

inline bool is_coarser(std::string_view precision, std::string_view other) {
  constexpr std::array<std::string_view, 4> ascending{TENON_PRECISION_INT8, TENON_PRECISION_BF16,
                                                      TENON_PRECISION_F16, TENON_PRECISION_F32};
  return std::ranges::find(ascending, precision) < std::ranges::find(ascending, other);
}

/// Whether the host accepts a kernel of that class.
inline bool allows(const tenon_limits& limits, std::string_view precision) {
  return !TENON_HAS_FIELD(tenon_limits, &limits, min_precision) ||
         limits.min_precision == nullptr || !is_coarser(precision, limits.min_precision);
}

}  // namespace tenon::plugin
