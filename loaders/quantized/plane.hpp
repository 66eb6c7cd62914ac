#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// One ingredient of a quantized matrix (its codes, its scales or its zero points) with a row of
/// bytes for each output. Planes are built from one another, and read nothing until they are asked.
struct Plane {
  size_t row_bytes = 0;

  /// Fills `out` with whole rows, from `first_row` on. Thread-safe.
  std::function<void(size_t first_row, std::span<std::byte> out)> read;
};

/// A tensor's bytes as they are, cut into `rows` rows.
Plane stored_plane(const StoredTensor& stored, size_t rows);

/// How numbers share a 32-bit word, from its low bits up.
struct WordLayout {
  uint32_t bits = 32;
  std::span<const uint8_t> order;  ///< Which of the word's columns each field is. Empty: in order.
  uint32_t addend = 0;             ///< Added to each whole word, before it is taken apart.
};

/// The columns of a stored matrix, whose rows must be whole words. The numbers of a new row are
/// packed in order, and padded to a whole word.
Plane transposed_plane(const StoredTensor& stored, const WordLayout& layout);

Plane constant_plane(size_t row_bytes, uint8_t value);

/// Each row, `times` times over.
Plane repeated(Plane source, size_t times);

/// Each row, made into one of `row_bytes` by `edit`.
using RowEdit = std::function<void(std::span<const std::byte> from, std::span<std::byte> to)>;
Plane edited(Plane source, size_t row_bytes, RowEdit edit);

/// The first `row_bytes` of each row.
Plane trimmed(Plane source, size_t row_bytes);

/// The planes' rows, joined end to end.
Plane side_by_side(std::vector<Plane> planes);

/// Reads a plane of `rows` rows, and refuses to go beyond them. Cheap to copy.
Tensor::Reader reader_of(Plane plane, size_t rows);

/// The `index`th of the numbers of 4 or 8 bits that are packed in order in `row`.
template <uint32_t Bits>
std::byte packed_number(const std::byte* row, size_t index) {
  return Bits == 8 ? row[index] : (row[index / 2] >> (index % 2 * 4)) & std::byte{15};
}

/// A file pairs the 4-bit code 2i with 2i + 1. GGUF's blocks pair each of the first half of the
/// codes with one of the second.
inline void pair_halves(std::span<const std::byte> from, std::byte* to) {
  constexpr std::byte low{0x0F};
  for (size_t i = 0; i < from.size() / 2; ++i) {
    const std::byte first = from[i];
    const std::byte second = from[i + from.size() / 2];
    to[2 * i] = (first & low) | second << 4;
    to[2 * i + 1] = first >> 4 | (second & ~low);
  }
}

}  // namespace tenon
