#include "core/models/shuffle.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "core/graph/float_rows.hpp"

namespace tenon {
namespace {

/// The tensor in an encoding whose elements can be moved one by one.
Tensor in_elements(const Tensor& tensor) {
  const bool is_quantized = tensor.encoding->block_weights > 1 || tensor.encoding->is_grouped();
  return is_quantized ? as_floats(tensor) : tensor;
}

}  // namespace

Tensor with_rows_shuffled(Tensor tensor, const Shuffle& shuffle) {
  if (shuffle.changes_nothing()) return tensor;
  return gather_rows(tensor, tensor.rows, std::bind_front(&Shuffle::source_of, shuffle));
}

Tensor gather_rows(const Tensor& tensor, uint32_t count,
                   std::function<uint64_t(uint64_t row)> source_of) {
  Tensor gathered = tensor;
  gathered.rows = count;
  gathered.read = [stored = tensor, source_of = std::move(source_of)](size_t first_row,
                                                                      std::span<std::byte> out) {
    if (out.empty()) return;
    const size_t row_bytes = stored.row_bytes();
    std::vector<size_t> sources(out.size() / row_bytes);
    for (size_t row = 0; row < sources.size(); ++row) sources[row] = source_of(first_row + row);
    const auto [least, most] = std::ranges::minmax(sources);
    std::vector<std::byte> spanned((most - least + 1) * row_bytes);
    stored.read(least, spanned);
    for (size_t row = 0; row < sources.size(); ++row) {
      std::memcpy(&out[row * row_bytes], &spanned[(sources[row] - least) * row_bytes], row_bytes);
    }
  };
  return gathered;
}

Tensor gather_columns(const Tensor& tensor, uint32_t count,
                      std::function<uint64_t(uint64_t column)> source_of) {
  const Tensor stored = in_elements(tensor);
  return {stored.name, stored.encoding, stored.rows, count,
          [stored, count, source_of = std::move(source_of)](size_t first_row,
                                                            std::span<std::byte> out) {
            const size_t size = stored.encoding->block_bytes;
            const size_t rows = out.size() / size / count;
            std::vector<std::byte> slab(rows * stored.row_bytes());
            stored.read(first_row, slab);
            for (size_t column = 0; column < count; ++column) {
              const size_t source = source_of(column);
              for (size_t row = 0; row < rows; ++row) {
                std::memcpy(&out[(row * count + column) * size],
                            &slab[(row * stored.columns + source) * size], size);
              }
            }
          }};
}

Tensor with_columns_shuffled(Tensor tensor, const Shuffle& shuffle) {
  if (shuffle.changes_nothing()) return tensor;
  return gather_columns(tensor, tensor.columns, std::bind_front(&Shuffle::source_of, shuffle));
}

Tensor transposed(const Tensor& tensor, uint32_t height) {
  const Tensor stored = in_elements(tensor);
  return {stored.name, stored.encoding, stored.rows / height * stored.columns, height,
          [stored, height](size_t row, std::span<std::byte> out) {
            const size_t size = stored.encoding->block_bytes;
            std::vector<std::byte> matrix;
            for (std::byte* to = out.data(); to != out.data() + out.size(); ++row) {
              if (matrix.empty() || row % stored.columns == 0) {
                matrix.resize(height * stored.row_bytes());
                stored.read(row / stored.columns * height, matrix);
              }
              for (size_t i = 0; i < height; ++i)
                to = std::copy_n(&matrix[(i * stored.columns + row % stored.columns) * size], size,
                                 to);
            }
          }};
}

Tensor with_shuffles(Tensor tensor, const Shuffles& shuffles) {
  if (tensor.rows == 1) return with_columns_shuffled(std::move(tensor), shuffles.outputs);
  return with_columns_shuffled(with_rows_shuffled(std::move(tensor), shuffles.outputs),
                               shuffles.inputs);
}

}  // namespace tenon
