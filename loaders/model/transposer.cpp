#include "loaders/model/transposer.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace tenon {
namespace {

/// A slab of columns is a sliver of every row in the file, which would take a system call each. So
/// a matrix is read whole, and held until as many rows have been served as it has.
class Transposer {
 public:
  Transposer(StoredTensor stored, size_t element_bytes)
      : stored_(std::move(stored)),
        element_bytes_(element_bytes),
        inputs_(stored_.shape.end()[-2]),
        outputs_(stored_.shape.back()) {}

  void read(size_t first_row, std::span<std::byte> out) {
    const size_t row_bytes = inputs_ * element_bytes_;
    while (!out.empty()) {
      const size_t column = first_row % outputs_;
      const size_t rows = std::min(out.size() / row_bytes, outputs_ - column);
      const Bytes matrix = borrow(first_row / outputs_, rows);
      if (element_bytes_ == 4) {
        gather<4>(matrix.get() + column * 4, rows, out.data());
      } else {
        gather<2>(matrix.get() + column * 2, rows, out.data());
      }
      first_row += rows;
      out = out.subspan(rows * row_bytes);
    }
  }

 private:
  using Bytes = std::shared_ptr<std::byte[]>;

  struct Held {
    Bytes matrix;
    size_t rows_served = 0;
  };

  Bytes borrow(size_t index, size_t rows) {
    const std::scoped_lock lock(mutex_);
    Held& held = held_[index];
    if (!held.matrix) {
      const size_t bytes = inputs_ * outputs_ * element_bytes_;
      Bytes fresh = std::make_unique_for_overwrite<std::byte[]>(bytes);
      stored_.file->read(stored_.offset + index * bytes, {fresh.get(), bytes});
      held.matrix = std::move(fresh);
    }
    // Two readers may share a matrix, each going through all of it.
    held.rows_served += rows;
    return held.rows_served % outputs_ != 0 ? held.matrix : std::exchange(held.matrix, nullptr);
  }

  /// Works in bands of stored rows that are few enough to stay in the cache at any stride.
  template <size_t ElementBytes>
  void gather(const std::byte* columns, size_t rows, std::byte* out) const {
    constexpr size_t band = 8;
    const size_t length = inputs_;
    const size_t stride = outputs_;
    for (size_t begin = 0; begin < length; begin += band) {
      const size_t end = std::min(begin + band, length);
      for (size_t row = 0; row < rows; ++row) {
        for (size_t input = begin; input < end; ++input) {
          std::memcpy(out + (row * length + input) * ElementBytes,
                      columns + (input * stride + row) * ElementBytes, ElementBytes);
        }
      }
    }
  }

  StoredTensor stored_;
  size_t element_bytes_;
  size_t inputs_;
  size_t outputs_;
  std::mutex mutex_;
  std::map<size_t, Held> held_;
};

}  // namespace

Tensor::Reader transposing_reader(const StoredTensor& stored, size_t element_bytes) {
  return std::bind_front(&Transposer::read, std::make_shared<Transposer>(stored, element_bytes));
}

}  // namespace tenon
