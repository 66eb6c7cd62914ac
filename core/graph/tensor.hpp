#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/graph/encoding.hpp"

namespace tenon {

/// A weight that has not been read yet: its shape, and a way to fetch rows of it. A matrix has one
/// row per output. A vector is a single row, always in f32.
struct Tensor {
  /// Fills `out` with whole rows, from `first_row` on. Thread-safe. Keeps its file open.
  using Reader = std::function<void(size_t first_row, std::span<std::byte> out)>;

  std::string name;  ///< As the file has it, for messages.
  const Encoding* encoding = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  Reader read;

  size_t row_bytes() const { return encoding->row_bytes(columns); }
  size_t bytes() const { return rows * row_bytes(); }
};

/// A tensor over rows that are already in memory.
Tensor tensor_from_bytes(std::string name, const Encoding& encoding, uint32_t columns,
                         std::vector<std::byte> bytes);

/// An f32 vector.
Tensor tensor_from_floats(std::string name, std::span<const float> values);

/// All the values of an f32 tensor.
std::vector<float> read_floats(const Tensor& tensor);

}  // namespace tenon
