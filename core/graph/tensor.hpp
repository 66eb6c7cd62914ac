#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/encoding.hpp"

namespace tenon {

/// The parameters of a tensor in a grouped encoding.
struct Grouping {
  uint32_t columns = 0;              ///< The group size. A row's last group may be shorter.
  const Encoding* scales = nullptr;  ///< f32, f16 or bf16.

  /// GPTQ's act-order permutation. If set, stored column j is column `(*order)[j]` of the matrix.
  std::shared_ptr<const std::vector<uint32_t>> order;
};

/// A weight that has not been read yet: its shape, and a way to fetch rows of it. A matrix has one
/// row per output. A vector is a single row, always in f32.
struct Tensor {
  /// Thread-safe. Keeps its file open.
  class Reader {
   public:
    using Read = std::function<void(size_t first_row, std::span<std::byte> out)>;
    using Map = std::function<const std::byte*()>;

    Reader() = default;

    /// `map` gives zero-copy access, for rows that are stored exactly as `read` returns them. Both
    /// are set together, so that code which wraps `read` to convert or reorder rows cannot keep a
    /// stale `map`.
    template <class Function>
      requires(!std::same_as<Function, Reader> && std::convertible_to<Function, Read>)
    Reader(Function read, Map map = {}) : read_(std::move(read)), map_(std::move(map)) {}

    /// Fills `out` with whole rows, from `first_row` on.
    void operator()(size_t first_row, std::span<std::byte> out) const { read_(first_row, out); }

    bool can_map() const { return static_cast<bool>(map_); }

    /// All the rows, in place, for as long as this reader or a copy lives.
    const std::byte* map() const { return map_(); }

   private:
    Read read_;
    Map map_;
  };

  std::string name;  ///< As the file has it, for messages.
  const Encoding* encoding = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  Reader read;
  Grouping grouping;  ///< Only for a grouped encoding.

  size_t row_bytes() const;
  size_t bytes() const { return rows * row_bytes(); }
};

/// Fails unless the shape and the grouping are ones that the encoding can have.
void check_layout(const Tensor& tensor);

/// A view of `count` rows from `first` on. It can be mapped if the whole tensor can.
Tensor slice_rows(const Tensor& tensor, uint32_t first, uint32_t count);

/// A view of tensors of one width and layout, one below the other.
Tensor join_rows(std::vector<Tensor> parts);

/// An f32 matrix whose values, by rows, are made whenever it is read.
Tensor computed_tensor(std::string name, uint32_t rows, uint32_t columns,
                       std::function<std::vector<float>()> values);

/// A tensor over rows that are already in memory.
Tensor tensor_from_bytes(std::string name, const Encoding& encoding, uint32_t columns,
                         std::vector<std::byte> bytes, Grouping grouping = {});

/// An f32 vector.
Tensor tensor_from_floats(std::string name, std::span<const float> values);

/// All the values of an f32 tensor.
std::vector<float> read_floats(const Tensor& tensor);

}  // namespace tenon
