// The rows of the grouped encodings: int4, int8 and fp8. abi/encodings.md describes the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/abi/encodings.h>
#include <tenon/abi/weight.h>
#include <tenon/plugin/block_fields.hpp>
#include <tenon/plugin/failure.hpp>
#include <tenon/plugin/half.hpp>

namespace tenon::plugin {

enum class ScaleType { f32, f16, bf16 };

inline size_t bytes_of(ScaleType type) { return type == ScaleType::f32 ? 4 : 2; }

inline float read_scale(ScaleType type, const std::byte* bytes) {
  if (type == ScaleType::f32) return read_number<float>(bytes);
  const auto bits = read_number<uint16_t>(bytes);
  return type == ScaleType::f16 ? f16_to_f32(bits) : bf16_to_f32(bits);
}

/// Where a row has its parts. The codes come first.
struct GroupedRow {
  /// Refuses scales of a type that this header does not know.
  explicit GroupedRow(const tenon_weight_desc& desc)
      : columns(desc.columns),
        group(desc.group_columns),
        groups((columns - 1) / group + 1),
        scale_type(scale_type_of(desc.scale_encoding)),
        code_bytes(desc.encoding == std::string_view(TENON_ENCODING_INT4) ? columns / 2 : columns) {
  }

  size_t scale_offset(size_t g) const { return code_bytes + g * bytes_of(scale_type); }
  size_t zero_offset(size_t g) const { return scale_offset(groups) + g; }

  uint32_t columns;
  uint32_t group;  ///< Its columns. The last one may have fewer.
  uint32_t groups;
  ScaleType scale_type;
  size_t code_bytes;

 private:
  static ScaleType scale_type_of(std::string_view encoding) {
    if (encoding == TENON_ENCODING_F32) return ScaleType::f32;
    if (encoding == TENON_ENCODING_F16) return ScaleType::f16;
    if (encoding == TENON_ENCODING_BF16) return ScaleType::bf16;
    refuse("no decoder for scales in the encoding " + std::string(encoding));
  }
};

}  // namespace tenon::plugin
