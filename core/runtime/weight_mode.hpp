#pragma once

#include <array>
#include <string_view>

namespace tenon {

enum class WeightMode {
  packed,  ///< Each device keeps a copy, in the layout that it likes.
  mapped   ///< Devices that can do so compute straight from the files, with the same bits.
};

/// As users write them, in the order of the enum.
inline constexpr std::array<std::string_view, 2> weight_mode_names{"packed", "mapped"};

}  // namespace tenon
