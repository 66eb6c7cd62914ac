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

  /// `columns` must be a multiple of `block_weights`.
  size_t row_bytes(size_t columns) const { return columns / block_weights * block_bytes; }
};

/// Every encoding that the ABI defines. The entries live as long as the program.
std::span<const Encoding> known_encodings();

/// The encoding of that name, in any letter case, or null.
const Encoding* find_encoding(std::string_view name);

const Encoding& f32_encoding();

}  // namespace tenon
