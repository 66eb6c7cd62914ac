// Dequantization: exact decoding of a row in any encoding to f32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <tenon/abi/weight.h>
#include <tenon/codec/groups.hpp>
#include <tenon/codec/half.hpp>
#include <tenon/codec/table.hpp>

namespace tenon::codec {

/// Decodes one row of a weight.
using Decoder = std::function<void(const std::byte* row, float* out)>;

namespace detail {

/// `level(row, column, zero)` gives a weight before scaling, where `zero` is the offset of its
/// group's zero point.
template <class Level>
Decoder grouped_decoder(const tenon_weight_desc& desc, Level level) {
  const std::optional<ScaleType> scale_type = find_scale_type(desc.scale_encoding);
  if (!scale_type) return {};
  std::vector<uint32_t> order;
  if (desc.column_order != nullptr)
    order.assign(desc.column_order, desc.column_order + desc.columns);
  return [layout = GroupedRowLayout(desc, *scale_type), order, level](const std::byte* row,
                                                                      float* out) {
    for (size_t g = 0; g < layout.groups; ++g) {
      const float scale = read_scale(layout.scale_type, row + layout.scale_offset(g));
      const size_t end = std::min<size_t>((g + 1) * layout.group, layout.columns);
      for (size_t i = g * layout.group; i < end; ++i) {
        out[order.empty() ? i : order[i]] =
            scale * level(reinterpret_cast<const uint8_t*>(row), i, layout.zero_offset(g));
      }
    }
  };
}

}  // namespace detail

/// Empty if this header does not know the encoding, or that of its scales.
inline Decoder find_decoder(const tenon_weight_desc& desc) {
  const std::string_view encoding = desc.encoding;
  const Encoding* known = find_by_abi_name(encoding);
  if (known != nullptr && !known->is_grouped()) {
    return [decode = known->dequantize, count = desc.columns](const std::byte* row, float* out) {
      decode(row, count, out);
    };
  }
  if (encoding == TENON_ENCODING_INT4) {
    return detail::grouped_decoder(desc, [](const uint8_t* row, size_t i, size_t zero) {
      return static_cast<float>((row[i / 2] >> i % 2 * 4 & 15) - row[zero]);
    });
  }
  if (encoding == TENON_ENCODING_INT8) {
    return detail::grouped_decoder(desc, [](const uint8_t* row, size_t i, size_t zero) {
      return static_cast<float>(row[i] - row[zero]);
    });
  }
  if (encoding == TENON_ENCODING_FP8) {
    return detail::grouped_decoder(
        desc, [](const uint8_t* row, size_t i, size_t /*zero*/) { return e4m3_to_f32(row[i]); });
  }
  return {};
}

}  // namespace tenon::codec
