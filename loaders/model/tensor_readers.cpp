#include "loaders/model/tensor_readers.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "core/support/error.hpp"

namespace tenon {
namespace {

[[noreturn]] void fail_tensor(const StoredTensor& stored, std::string_view fault) {
  fail(ErrorKind::invalid_file, "{}: tensor {} ({} [{}]) {}", stored.file->name(), stored.name,
       stored.type, fmt::join(stored.shape, ", "), fault);
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float f16_to_float(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1F;
  const uint32_t fraction = bits & 0x3FF;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Tensor::Reader plain_reader(const StoredTensor& stored, size_t row_bytes) {
  return [stored, row_bytes](size_t first_row, std::span<std::byte> out) {
    stored.file->read(stored.offset + first_row * row_bytes, out);
  };
}

Tensor::Reader vector_reader(const StoredTensor& stored, const Encoding& encoding) {
  if (&encoding == &f32_encoding()) return plain_reader(stored, stored.bytes);
  if (encoding.name != "f16" && encoding.name != "bf16") {
    fail_tensor(stored, "is a vector, which must be F32, F16 or BF16");
  }
  const auto widen = encoding.name == "f16" ? f16_to_float : bf16_to_float;
  return [stored, widen](size_t, std::span<std::byte> out) {
    std::vector<uint16_t> halves(out.size() / sizeof(float));
    stored.file->read(stored.offset, std::as_writable_bytes(std::span(halves)));
    for (size_t i = 0; i < halves.size(); ++i) {
      const float value = widen(halves[i]);
      std::memcpy(&out[i * sizeof value], &value, sizeof value);
    }
  };
}

/// Serves the columns of a stored matrix as rows. A slab of them is a sliver of every row in the
/// file, which would take a system call each. So the stored matrix is read once, and held from the
/// first slab until as many rows have been served as it has.
class Transposer {
 public:
  Transposer(StoredTensor stored, size_t element_bytes)
      : stored_(std::move(stored)), element_bytes_(element_bytes) {}

  void read(size_t first_row, std::span<std::byte> out) {
    const size_t rows = out.size() / (inputs() * element_bytes_);
    const auto matrix = borrow(rows);
    if (element_bytes_ == 4) {
      gather<4>(matrix.get() + first_row * 4, rows, out.data());
    } else {
      gather<2>(matrix.get() + first_row * 2, rows, out.data());
    }
  }

 private:
  using Bytes = std::shared_ptr<std::byte[]>;

  size_t inputs() const { return stored_.shape[0]; }
  size_t outputs() const { return stored_.shape[1]; }

  Bytes borrow(size_t rows) {
    const std::scoped_lock lock(mutex_);
    if (!matrix_) {
      Bytes fresh = std::make_unique_for_overwrite<std::byte[]>(stored_.bytes);
      stored_.file->read(stored_.offset, {fresh.get(), stored_.bytes});
      matrix_ = std::move(fresh);
      rows_served_ = 0;
    }
    rows_served_ += rows;
    return rows_served_ < outputs() ? matrix_ : std::exchange(matrix_, nullptr);
  }

  /// Works in bands of stored rows that are few enough to stay in the cache at any stride.
  template <size_t ElementBytes>
  void gather(const std::byte* columns, size_t rows, std::byte* out) const {
    constexpr size_t band = 8;
    const size_t length = inputs();
    const size_t stride = outputs();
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
  std::mutex mutex_;
  Bytes matrix_;
  size_t rows_served_ = 0;
};

Tensor::Reader transposing_reader(const StoredTensor& stored, const Encoding& encoding) {
  if (encoding.block_weights != 1) fail_tensor(stored, "is quantized, so cannot be transposed");
  return std::bind_front(&Transposer::read,
                         std::make_shared<Transposer>(stored, encoding.block_bytes));
}

/// Without this, a caller's mistake would quietly read the next tensor in the file.
Tensor::Reader with_bounds(const Tensor& tensor, Tensor::Reader read) {
  return [name = tensor.name, rows = tensor.rows, row_bytes = tensor.row_bytes(),
          read = std::move(read)](size_t first_row, std::span<std::byte> out) {
    if (out.size() % row_bytes != 0 || first_row > rows ||
        out.size() / row_bytes > rows - first_row) {
      fail(ErrorKind::internal, "a read of {} bytes from row {} does not fit the rows of tensor {}",
           out.size(), first_row, name);
    }
    read(first_row, out);
  };
}

void check_shape(const StoredTensor& stored, const Encoding& encoding) {
  if (stored.shape.size() != 1 && stored.shape.size() != 2) {
    fail_tensor(stored, "must be a vector or a matrix");
  }
  for (const uint64_t size : stored.shape) {
    if (size == 0 || size > INT32_MAX) fail_tensor(stored, "has a size that is out of range");
  }
  // A format checks sizes only for the types that it knows, and safetensors knows no "Q4_K".
  const uint64_t rows = stored.shape.size() == 2 ? stored.shape[0] : 1;
  const uint64_t columns = stored.shape.back();
  if (columns % encoding.block_weights != 0 || rows * encoding.row_bytes(columns) != stored.bytes) {
    fail_tensor(stored, "has a size in bytes that does not match");
  }
}

}  // namespace

Tensor open_tensor(const StoredTensor& stored, const Encoding& encoding, bool transposed) {
  check_shape(stored, encoding);
  const auto outer = static_cast<uint32_t>(stored.shape.front());
  const auto inner = static_cast<uint32_t>(stored.shape.back());
  Tensor tensor;
  if (stored.shape.size() == 1) {
    tensor = {stored.name, &f32_encoding(), 1, inner, vector_reader(stored, encoding)};
  } else if (transposed) {
    tensor = {stored.name, &encoding, inner, outer, transposing_reader(stored, encoding)};
  } else {
    tensor = {stored.name, &encoding, outer, inner,
              plain_reader(stored, encoding.row_bytes(inner))};
  }
  tensor.read = with_bounds(tensor, tensor.read);
  return tensor;
}

bool same_contents(const Tensor& a, const Tensor& b) {
  if (a.encoding != b.encoding || a.rows != b.rows || a.columns != b.columns) return false;
  constexpr size_t slab_bytes = size_t{256} << 10;
  const size_t slab_rows = std::max<size_t>(1, slab_bytes / a.row_bytes());
  std::vector<std::byte> left;
  std::vector<std::byte> right;
  for (size_t row = 0; row < a.rows; row += slab_rows) {
    left.resize(std::min(slab_rows, a.rows - row) * a.row_bytes());
    right.resize(left.size());
    a.read(row, left);
    b.read(row, right);
    if (std::memcmp(left.data(), right.data(), left.size()) != 0) return false;
  }
  return true;
}

}  // namespace tenon
