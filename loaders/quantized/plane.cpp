#include "loaders/quantized/plane.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Some rows of a plane, in memory.
class Slab {
 public:
  Slab(const Plane& plane, size_t first_row, size_t rows)
      : row_bytes_(plane.row_bytes),
        bytes_(std::make_unique_for_overwrite<std::byte[]>(rows * row_bytes_)) {
    plane.read(first_row, {bytes_.get(), rows * row_bytes_});
  }

  std::span<const std::byte> operator[](size_t row) const {
    return {bytes_.get() + row * row_bytes_, row_bytes_};
  }

 private:
  size_t row_bytes_;
  std::unique_ptr<std::byte[]> bytes_;
};

}  // namespace

Plane stored_plane(const StoredTensor& stored, size_t rows) {
  const size_t row_bytes = stored.bytes / rows;
  return {row_bytes, [file = stored.file, offset = stored.offset, row_bytes](
                         size_t first_row, std::span<std::byte> out) {
            file->read(offset + first_row * row_bytes, out);
          }};
}

Plane constant_plane(size_t row_bytes, uint8_t value) {
  return {row_bytes,
          [value](size_t, std::span<std::byte> out) { std::ranges::fill(out, std::byte{value}); }};
}

Plane repeated(Plane source, size_t times) {
  if (times == 1) return source;
  const size_t row_bytes = source.row_bytes;
  return {
      row_bytes, [source = std::move(source), times](size_t first_row, std::span<std::byte> out) {
        const size_t rows = out.size() / source.row_bytes;
        const size_t first = first_row / times;
        const Slab slab(source, first, (first_row + rows - 1) / times - first + 1);
        for (size_t row = 0; row < rows; ++row) {
          std::ranges::copy(slab[(first_row + row) / times - first], &out[row * source.row_bytes]);
        }
      }};
}

Plane edited(Plane source, size_t row_bytes, RowEdit edit) {
  return {row_bytes, [source = std::move(source), row_bytes, edit = std::move(edit)](
                         size_t first_row, std::span<std::byte> out) {
            const size_t rows = out.size() / row_bytes;
            const Slab slab(source, first_row, rows);
            for (size_t row = 0; row < rows; ++row) {
              edit(slab[row], out.subspan(row * row_bytes, row_bytes));
            }
          }};
}

Plane trimmed(Plane source, size_t row_bytes) {
  if (source.row_bytes == row_bytes) return source;
  return edited(std::move(source), row_bytes,
                [](auto from, auto to) { std::memcpy(to.data(), from.data(), to.size()); });
}

Plane side_by_side(std::vector<Plane> planes) {
  size_t row_bytes = 0;
  for (const Plane& plane : planes) row_bytes += plane.row_bytes;
  return {row_bytes,
          [planes = std::move(planes), row_bytes](size_t first_row, std::span<std::byte> out) {
            const size_t rows = out.size() / row_bytes;
            size_t start = 0;
            for (const Plane& plane : planes) {
              const Slab slab(plane, first_row, rows);
              for (size_t row = 0; row < rows; ++row) {
                std::ranges::copy(slab[row], &out[row * row_bytes + start]);
              }
              start += plane.row_bytes;
            }
          }};
}

Tensor::Reader reader_of(Plane plane, size_t rows) {
  return [shared = std::make_shared<const Plane>(std::move(plane)), rows](
             size_t first_row, std::span<std::byte> out) {
    if (out.size() % shared->row_bytes != 0 || first_row > rows ||
        out.size() / shared->row_bytes > rows - first_row) {
      fail(ErrorKind::internal, "a read of {} bytes from row {} does not fit a quantized matrix",
           out.size(), first_row);
    }
    if (!out.empty()) shared->read(first_row, out);
  };
}

}  // namespace tenon
