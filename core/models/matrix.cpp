#include "core/models/matrix.hpp"

#include <cstring>

namespace tenon {
namespace {

template <class Cut>
Matrix map_rows(const Matrix& whole, const Cut& cut) {
  Matrix part{whole.role, cut(whole.weight), std::nullopt, whole.adapters, whole.scale};
  if (whole.bias) part.bias = cut(*whole.bias);
  for (auto& factors : part.adapters) {
    if (factors) factors->up = cut(factors->up);
  }
  return part;
}

Tensor deinterleave_rows(const Tensor& both, size_t which, size_t run) {
  Tensor half = both;
  half.rows = both.rows / 2;
  half.read = [both, which, run](size_t first_row, std::span<std::byte> out) {
    const auto source = [&](size_t row) { return (row / run * 2 + which) * run + row % run; };
    // Read the interleaved rows of both matrices at once, and copy out this one's.
    const auto edge = [&](size_t row) { return row % run == 0 ? 2 * row : source(row); };
    const size_t row_bytes = both.row_bytes();
    const size_t rows = out.size() / row_bytes;
    const size_t begin = edge(first_row);
    std::vector<std::byte> slab((edge(first_row + rows) - begin) * row_bytes);
    both.read(begin, slab);
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(&out[row * row_bytes], &slab[(source(first_row + row) - begin) * row_bytes],
                  row_bytes);
    }
  };
  return half;
}

}  // namespace

Matrix Matrix::outputs(uint32_t first, uint32_t count) const {
  return map_rows(*this, [&](const Tensor& tensor) { return slice_rows(tensor, first, count); });
}

Matrix Matrix::with_outputs_shuffled(const Shuffle& shuffle) const {
  return map_rows(*this, [&](const Tensor& tensor) { return with_rows_shuffled(tensor, shuffle); });
}

Matrix Matrix::gather_outputs(uint32_t count,
                              const std::function<uint64_t(uint64_t output)>& source_of) const {
  return map_rows(*this,
                  [&](const Tensor& tensor) { return gather_rows(tensor, count, source_of); });
}

Matrix Matrix::deinterleave(uint32_t which, uint32_t run) const {
  return map_rows(*this,
                  [&](const Tensor& tensor) { return deinterleave_rows(tensor, which, run); });
}

Tensor reshaped(const Tensor& tensor, uint32_t columns) {
  const auto rows = static_cast<uint32_t>(size_t{tensor.rows} * tensor.columns / columns);
  return {
      tensor.name, tensor.encoding, rows, columns,
      [tensor, columns](size_t first_row, std::span<std::byte> out) {
        const size_t offset = first_row * columns * sizeof(float);
        const size_t row_bytes = tensor.row_bytes();
        const size_t skipped = offset % row_bytes;
        std::vector<std::byte> slab((skipped + out.size() + row_bytes - 1) / row_bytes * row_bytes);
        tensor.read(offset / row_bytes, slab);
        std::memcpy(out.data(), &slab[skipped], out.size());
      }};
}

}  // namespace tenon
