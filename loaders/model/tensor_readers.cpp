#include "loaders/model/tensor_readers.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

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

/// The rows asked for are columns in the file. They are gathered from a band of the file's rows at
/// a time, which is as much as one cache line of each output row holds.
template <size_t ElementBytes>
void read_transposed(const StoredTensor& stored, size_t first_row, std::span<std::byte> out) {
  constexpr size_t band = 64 / ElementBytes;
  const size_t inputs = stored.shape[0];
  const size_t stored_row_bytes = stored.shape[1] * ElementBytes;
  const size_t count = out.size() / (inputs * ElementBytes);
  const size_t piece_bytes = count * ElementBytes;

  // Reading through a short gap between two pieces costs less than another system call.
  constexpr size_t max_gap_bytes = 4096;
  const bool read_gaps = stored_row_bytes - piece_bytes <= max_gap_bytes;
  const size_t stride = read_gaps ? stored_row_bytes : piece_bytes;
  std::vector<std::byte> buffer(band * stride);

  for (size_t input = 0; input < inputs; input += band) {
    const size_t height = std::min(band, inputs - input);
    const uint64_t start = stored.offset + input * stored_row_bytes + first_row * ElementBytes;
    if (read_gaps) {
      stored.file->read(start, {buffer.data(), (height - 1) * stride + piece_bytes});
    } else {
      for (size_t i = 0; i < height; ++i) {
        stored.file->read(start + i * stored_row_bytes, {&buffer[i * stride], piece_bytes});
      }
    }
    for (size_t row = 0; row < count; ++row) {
      for (size_t i = 0; i < height; ++i) {
        std::memcpy(&out[(row * inputs + input + i) * ElementBytes],
                    &buffer[i * stride + row * ElementBytes], ElementBytes);
      }
    }
  }
}

Tensor::Reader transposing_reader(const StoredTensor& stored, const Encoding& encoding) {
  if (encoding.block_weights != 1) fail_tensor(stored, "is quantized, so cannot be transposed");
  const auto read = encoding.block_bytes == 4 ? read_transposed<4> : read_transposed<2>;
  return [stored, read](size_t first_row, std::span<std::byte> out) {
    if (!out.empty()) read(stored, first_row, out);
  };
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
