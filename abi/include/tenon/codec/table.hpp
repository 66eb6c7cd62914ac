// The table of encodings. To add a block encoding, write its struct in blocks.hpp or lattices.hpp,
// and list it here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <tenon/abi/encodings.h>
#include <tenon/codec/blocks.hpp>
#include <tenon/codec/encoding.hpp>
#include <tenon/codec/half.hpp>
#include <tenon/codec/lattices.hpp>

namespace tenon::codec {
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
  for (size_t i = 0; i < count; ++i) out[i] = Widen(read_number<uint16_t>(encoded + 2 * i));
}

inline void decode_floats(const std::byte* encoded, size_t count, float* out) {
  std::memcpy(out, encoded, count * sizeof(float));
}

template <class Block>
constexpr Encoding describe() {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a whole string literal.
  return {Block::encoding.data(), Block::weights, Block::bytes, decode_blocks<Block>};
}

}  // namespace detail

/// Every encoding that the ABI defines, beginning with f32.
inline constexpr std::array encodings{
    Encoding{TENON_ENCODING_F32, 1, 4, detail::decode_floats},
    Encoding{TENON_ENCODING_F16, 1, 2, detail::decode_halves<f16_to_f32>},
    Encoding{TENON_ENCODING_BF16, 1, 2, detail::decode_halves<bf16_to_f32>},
    detail::describe<BlockQ4_0>(),
    detail::describe<BlockQ4_1>(),
    detail::describe<BlockQ5_0>(),
    detail::describe<BlockQ5_1>(),
    detail::describe<BlockQ8_0>(),
    detail::describe<BlockQ2_K>(),
    detail::describe<BlockQ3_K>(),
    detail::describe<BlockQ4_K>(),
    detail::describe<BlockQ5_K>(),
    detail::describe<BlockQ6_K>(),
    detail::describe<BlockIQ4_NL>(),
    detail::describe<BlockIQ4_XS>(),
    detail::describe<BlockMXFP4>(),
    detail::describe<BlockNVFP4>(),
    detail::describe<BlockQ2_0>(),
    detail::describe<BlockIQ1_S>(),
    detail::describe<BlockIQ1_M>(),
    detail::describe<BlockIQ2_XXS>(),
    detail::describe<BlockIQ2_XS>(),
    detail::describe<BlockIQ2_S>(),
    detail::describe<BlockIQ3_XXS>(),
    detail::describe<BlockIQ3_S>(),
    Encoding{TENON_ENCODING_INT4, 2, 1, nullptr, /*group_unit=*/16, /*zero_bytes=*/1},
    Encoding{TENON_ENCODING_INT8, 1, 1, nullptr, /*group_unit=*/16, /*zero_bytes=*/1},
    Encoding{TENON_ENCODING_FP8, 1, 1, nullptr, /*group_unit=*/32},
};

/// The encoding that a TENON_ENCODING_ constant names, or null.
inline const Encoding* find_by_abi_name(std::string_view abi_name) {
  for (const Encoding& encoding : encodings) {
    if (encoding.abi_name == abi_name) return &encoding;
  }
  return nullptr;
}

}  // namespace tenon::codec
