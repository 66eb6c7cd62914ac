// Exact decoding of every encoding to f32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include <tenon/plugin/blocks.hpp>
#include <tenon/plugin/failure.hpp>
#include <tenon/plugin/half.hpp>

namespace tenon::plugin {

/// Writes the `Block::weights` values of a block.
template <class Block>
void decode_block(const Block& block, float* out) {
  for (int g = 0; g < Block::groups; ++g) {
    float scale = f16_to_f32(block.scale);
    if constexpr (Block::groups > 1) scale *= static_cast<float>(block.group_scales[g]);
    float minimum = 0;
    if constexpr (Block::has_minimums) {
      minimum = f16_to_f32(block.minimum) * static_cast<float>(block.group_minimums[g]);
    }
    for (int i = g * Block::group; i < (g + 1) * Block::group; ++i) {
      out[i] = scale * static_cast<float>(block.codes[i] - Block::offset) - minimum;
    }
  }
}

/// Decodes `count` weights, a whole number of blocks.
using Decoder = void (*)(const std::byte* encoded, size_t count, float* out);

namespace detail {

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
  const auto* bytes = reinterpret_cast<const uint8_t*>(encoded);
  for (size_t i = 0; i < count; ++i) out[i] = Widen(read_u16(bytes + 2 * i));
}

inline void decode_floats(const std::byte* encoded, size_t count, float* out) {
  std::memcpy(out, encoded, count * sizeof(float));
}

}  // namespace detail

/// Refuses an encoding that this header does not know.
inline Decoder decoder_for(std::string_view encoding) {
  if (encoding == TENON_ENCODING_F32) return detail::decode_floats;
  if (encoding == TENON_ENCODING_F16) return detail::decode_halves<f16_to_f32>;
  if (encoding == TENON_ENCODING_BF16) return detail::decode_halves<bf16_to_f32>;
  if (encoding == BlockQ4_0::encoding) return detail::decode_blocks<BlockQ4_0>;
  if (encoding == BlockQ5_0::encoding) return detail::decode_blocks<BlockQ5_0>;
  if (encoding == BlockQ8_0::encoding) return detail::decode_blocks<BlockQ8_0>;
  if (encoding == BlockQ4_K::encoding) return detail::decode_blocks<BlockQ4_K>;
  if (encoding == BlockQ5_K::encoding) return detail::decode_blocks<BlockQ5_K>;
  if (encoding == BlockQ6_K::encoding) return detail::decode_blocks<BlockQ6_K>;
  refuse("no decoder for the encoding " + std::string(encoding));
}

}  // namespace tenon::plugin
