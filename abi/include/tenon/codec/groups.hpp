// Group-wise quantization, as in AWQ, GPTQ and FP8 checkpoints: the rows of int4, int8 and fp8.
// abi/encodings.md describes the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <tenon/abi/encodings.h>
#include <tenon/abi/weight.h>
#include <tenon/codec/block_fields.hpp>
#include <tenon/codec/half.hpp>

namespace tenon::codec {

enum class ScaleType { f32, f16, bf16 };

/// Takes a TENON_ENCODING_ constant.
inline std::optional<ScaleType> find_scale_type(std::string_view encoding) {
  if (encoding == TENON_ENCODING_F32) return ScaleType::f32;
  if (encoding == TENON_ENCODING_F16) return ScaleType::f16;
  if (encoding == TENON_ENCODING_BF16) return ScaleType::bf16;
  return std::nullopt;
}

inline size_t bytes_of(ScaleType type) { return type == ScaleType::f32 ? 4 : 2; }

inline float read_scale(ScaleType type, const std::byte* bytes) {
  if (type == ScaleType::f32) return read_number<float>(bytes);
  const auto bits = read_number<uint16_t>(bytes);
  return type == ScaleType::f16 ? f16_to_f32(bits) : bf16_to_f32(bits);
}

/// The offsets in a row, which holds its codes, then its scales, then its zero points.
struct GroupedRowLayout {
  GroupedRowLayout(const tenon_weight_desc& desc, ScaleType scales)
      : columns(desc.columns),
        group(desc.group_columns),
        groups((columns - 1) / group + 1),
        scale_type(scales),
        code_bytes(desc.encoding == std::string_view(TENON_ENCODING_INT4) ? columns / 2 : columns) {
  }

  size_t scale_offset(size_t g) const { return code_bytes + g * bytes_of(scale_type); }
  size_t zero_offset(size_t g) const { return scale_offset(groups) + g; }

  uint32_t columns;
  uint32_t group;  ///< The group size. The last group may be shorter.
  uint32_t groups;
  ScaleType scale_type;
  size_t code_bytes;
};

}  // namespace tenon::codec
