#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tenon {

/// How a weight's rows are stored: as whole blocks of a fixed size. The host only moves these
/// bytes; abi/encodings.md says what they mean.
struct Encoding {
  std::string_view name;  ///< As users write it: "q4_k".
  const char* abi_name;   ///< With its revision: "q4_k/1".
  uint32_t block_weights;
  uint32_t block_bytes;

  /// In a grouped encoding the blocks are bare codes. After them, a row has a scale for each group
  /// of columns, and then `zero_bytes` for each. A group is a multiple of `group_unit`, or the row.
  uint32_t group_unit = 0;
  uint32_t zero_bytes = 0;

  bool is_grouped() const { return group_unit != 0; }

  /// Of the blocks: see also Tensor::row_bytes(). `columns` must be a multiple of `block_weights`.
  size_t row_bytes(size_t columns) const { return columns / block_weights * block_bytes; }
};

/// Every encoding that the ABI defines. The entries live as long as the program.
std::span<const Encoding> known_encodings();

/// The encoding of that name, in any letter case, or null.
const Encoding* find_encoding(std::string_view name);

const Encoding& f32_encoding();

}  // namespace tenon
