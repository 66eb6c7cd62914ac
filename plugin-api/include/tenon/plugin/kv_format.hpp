// The data types of the KV cache, and the constants that state.md defines for the quantized ones.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/abi/pool.h>
#include <tenon/plugin/failure.hpp>

namespace tenon::plugin {

enum class KvFormat { f32, f16, q8, q4 };

/// Refuses a pool of any other format.
inline KvFormat kv_format_of(const tenon_pool_desc& desc) {
  const std::string_view format = desc.format;
  if (format == TENON_STATE_KV_F32) return KvFormat::f32;
  if (format == TENON_STATE_KV_F16) return KvFormat::f16;
  if (format == TENON_STATE_KV_Q8) return KvFormat::q8;
  if (format == TENON_STATE_KV_Q4) return KvFormat::q4;
  refuse("no kernel for a cache of format " + std::string(format));
}

/// The quantization block: dimensions of a head that share a Hadamard rotation and a scale. The
/// tokens in a page are TENON_PAGE_TOKENS.
inline constexpr size_t kv_block_size = 32;
using KvBlock = std::array<float, kv_block_size>;

/// The magnitudes of a 4-bit code, and the candidate levels for a block's largest element.
inline constexpr std::array<float, 8> kv_q4_levels{6, 18, 31, 45, 60, 77, 98, 127};
inline constexpr std::array<float, 8> kv_q4_peaks{113, 117, 121, 125, 129, 133, 137, 141};

}  // namespace tenon::plugin
