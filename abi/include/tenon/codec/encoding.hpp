// tenon/codec/ describes each weight encoding once, for the host and for plugins: its name, its
// sizes and how to dequantize it. It is header-only C++20 on top of the ABI's C headers, and
// nothing in it crosses the ABI. abi/encodings.md defines the layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tenon::codec {

/// A weight's data type, or quantization format. A row is stored as whole blocks of a fixed size.
/// table.hpp lists them all.
struct Encoding {
  /// Decodes `count` weights, a whole number of blocks.
  using Dequantize = void (*)(const std::byte* encoded, size_t count, float* out);

  const char* abi_name;  ///< With its revision: "q4_k/1".
  uint32_t block_weights;
  uint32_t block_bytes;
  Dequantize dequantize = nullptr;  ///< Null if it is grouped: decode.hpp handles every encoding.

  /// In a grouped encoding the blocks are bare codes. After them, a row has a scale for each group
  /// of columns, and then `zero_bytes` for each. A group is a multiple of `group_unit`, or the row.
  uint32_t group_unit = 0;
  uint32_t zero_bytes = 0;

  /// As users write it: "q4_k".
  std::string_view name =
      std::string_view(abi_name).substr(0, std::string_view(abi_name).find('/'));

  constexpr bool is_grouped() const { return group_unit != 0; }

  /// Without a grouped encoding's scales and zero points. `columns` is whole blocks.
  constexpr size_t row_bytes(size_t columns) const { return columns / block_weights * block_bytes; }
};

}  // namespace tenon::codec
