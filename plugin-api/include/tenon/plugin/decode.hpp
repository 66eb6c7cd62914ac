// Exact decoding of every encoding to f32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/plugin/blocks.hpp>
#include <tenon/plugin/failure.hpp>
#include <tenon/plugin/groups.hpp>
#include <tenon/plugin/half.hpp>
#include <tenon/plugin/lattices.hpp>

namespace tenon::plugin {

/// Decodes one row of a weight.
using Decoder = std::function<void(const std::byte* row, float* out)>;

namespace detail {

/// Decodes `count` weights, a whole number of blocks.
using RunDecoder = void (*)(const std::byte* encoded, size_t count, float* out);

template <class Block>
void decode_blocks(const std::byte* encoded, size_t count, float* out) {
  for (size_t i = 0; i < count / Block::weights; ++i) {
    Block block;
    block.read(reinterpret_cast<const uint8_t*>(encoded) + i * Block::bytes);
    decode_block(block, out + i * Block::weights);
  }
}

template <float (*Widen)(uint16_t)>
void decode_halves(const std::byte* encoded, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) out[i] = Widen(read_number<uint16_t>(encoded + 2 * i));
}

inline void decode_floats(const std::byte* encoded, size_t count, float* out) {
  std::memcpy(out, encoded, count * sizeof(float));
}

template <class... Blocks>
RunDecoder find_among(std::string_view encoding) {
  RunDecoder found = nullptr;
  ((found = encoding == Blocks::encoding ? decode_blocks<Blocks> : found), ...);
  return found;
}

inline RunDecoder find_run_decoder(std::string_view encoding) {
  if (encoding == TENON_ENCODING_F32) return decode_floats;
  if (encoding == TENON_ENCODING_F16) return decode_halves<f16_to_f32>;
  if (encoding == TENON_ENCODING_BF16) return decode_halves<bf16_to_f32>;
  return find_among<BlockQ4_0, BlockQ4_1, BlockQ5_0, BlockQ5_1, BlockQ8_0, BlockQ2_K, BlockQ3_K,
                    BlockQ4_K, BlockQ5_K, BlockQ6_K, BlockIQ4_NL, BlockIQ4_XS, BlockMXFP4,
                    BlockNVFP4, BlockIQ1_S, BlockIQ1_M, BlockIQ2_XXS, BlockIQ2_XS, BlockIQ2_S,
                    BlockIQ3_XXS, BlockIQ3_S>(encoding);
}

/// `level(row, column, zero)` gives a weight before scaling, where `zero` is the offset of its
/// group's zero point.
template <class Level>
Decoder grouped_decoder(const tenon_weight_desc& desc, Level level) {
  std::vector<uint32_t> order;
  if (desc.column_order != nullptr)
    order.assign(desc.column_order, desc.column_order + desc.columns);
  return [layout = GroupedRow(desc), order, level](const std::byte* row, float* out) {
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

/// Refuses an encoding that this header does not know.
inline Decoder decoder_for(const tenon_weight_desc& desc) {
  const std::string_view encoding = desc.encoding;
  if (const detail::RunDecoder decode = detail::find_run_decoder(encoding)) {
    return [decode, count = desc.columns](const std::byte* row, float* out) {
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
  refuse("no decoder for the encoding " + std::string(encoding));
}

}  // namespace tenon::plugin
