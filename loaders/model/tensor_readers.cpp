#include "loaders/model/tensor_readers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include <tenon/codec/half.hpp>

#include "core/support/error.hpp"
#include "loaders/model/transposer.hpp"

namespace tenon {
namespace {

[[noreturn]] void fail_tensor(const StoredTensor& stored, std::string_view fault) {
  fail(ErrorKind::invalid_file, "{}: tensor {} ({} [{}]) {}", stored.file->name(), stored.name,
       stored.type, fmt::join(stored.shape, ", "), fault);
}

Tensor with_bounds(Tensor tensor) {
  tensor.read = [whole = tensor](size_t first_row, std::span<std::byte> out) {
    check_row_read(whole.name, whole.rows, whole.row_bytes(), first_row, out.size());
    whole.read(first_row, out);
  };
  return tensor;
}

void check_axes(const StoredTensor& stored, TensorForm form) {
  const size_t axes = stored.shape.size();
  if (form == TensorForm::stack || form == TensorForm::transposed_stack) {
    if (axes != 3) fail_tensor(stored, "must hold a matrix for each expert");
  } else if (form == TensorForm::filter) {
    if (axes != 2 && axes != 3) fail_tensor(stored, "must hold the taps of each channel");
  } else if (axes != 1 && axes != 2) {
    fail_tensor(stored, "must be a vector or a matrix");
  }
}

/// Bare E4M3 codes, as the FP8 encoding with a scale of 1 for each row.
Tensor with_unit_scales(Tensor codes) {
  codes.grouping = {codes.columns, &f32_encoding()};
  codes.read = [read = codes.read, columns = size_t{codes.columns}](size_t first_row,
                                                                    std::span<std::byte> out) {
    constexpr float one = 1;
    const size_t row_bytes = columns + sizeof one;
    size_t rows = out.size() / row_bytes;
    read(first_row, out.first(rows * columns));
    while (rows-- > 0) {
      std::memmove(&out[rows * row_bytes], &out[rows * columns], columns);
      std::memcpy(&out[rows * row_bytes + columns], &one, sizeof one);
    }
  };
  return codes;
}

/// The tensor as it lies in the file, with all axes but the last run together.
Tensor open_rows(const StoredTensor& stored, const Encoding& encoding) {
  const uint64_t columns = stored.shape.back();
  const uint64_t rows =
      checked_product(std::span(stored.shape).first(stored.shape.size() - 1)).value_or(UINT64_MAX);
  if (rows == 0 || rows > INT32_MAX || columns == 0 || columns > INT32_MAX) {
    fail_tensor(stored, "has a size that is out of range");
  }
  // A format checks sizes only for the types that it knows, and safetensors knows no "Q4_K".
  if (columns % encoding.block_weights != 0 || rows * encoding.row_bytes(columns) != stored.bytes) {
    fail_tensor(stored, "has a size in bytes that does not match");
  }
  Tensor tensor{stored.name, &encoding, static_cast<uint32_t>(rows), static_cast<uint32_t>(columns),
                stored_rows(stored, encoding.row_bytes(columns))};
  return encoding.is_grouped() ? with_unit_scales(std::move(tensor)) : tensor;
}

Tensor widened(const StoredTensor& stored, const Tensor& narrow) {
  if (narrow.encoding == &f32_encoding()) return narrow;
  if (narrow.encoding->name != "f16" && narrow.encoding->name != "bf16") {
    fail_tensor(stored, "is no product's matrix, so must be F32, F16 or BF16");
  }
  const auto widen = narrow.encoding->name == "f16" ? codec::f16_to_f32 : codec::bf16_to_f32;
  return {narrow.name, &f32_encoding(), narrow.rows, narrow.columns,
          [narrow, widen](size_t first_row, std::span<std::byte> out) {
            std::vector<uint16_t> halves(out.size() / sizeof(float));
            narrow.read(first_row, std::as_writable_bytes(std::span(halves)));
            for (size_t i = 0; i < halves.size(); ++i) {
              const float value = widen(halves[i]);
              std::memcpy(&out[i * sizeof value], &value, sizeof value);
            }
          }};
}

Tensor transposed_tensor(const StoredTensor& stored, const Tensor& rows) {
  if (rows.encoding->block_weights != 1 || rows.encoding->is_grouped())
    fail_tensor(stored, "is quantized, so cannot be transposed");
  const uint64_t inputs = stored.shape.end()[-2];
  const uint64_t outputs = rows.rows / inputs * rows.columns;
  if (outputs > INT32_MAX) fail_tensor(stored, "has a size that is out of range");
  return with_bounds({stored.name, rows.encoding, static_cast<uint32_t>(outputs),
                      static_cast<uint32_t>(inputs),
                      transposing_reader(stored, rows.encoding->block_bytes)});
}

/// One vector as long as the whole tensor. `value` makes each element from all the stored values,
/// and from its own index.
template <class Function>
Tensor derived_vector(const StoredTensor& stored, const Tensor& rows, Function value) {
  const Tensor floats = widened(stored, rows);
  const size_t length = size_t{floats.rows} * floats.columns;
  if (length > INT32_MAX) fail_tensor(stored, "has a size that is out of range");
  return with_bounds({stored.name, &f32_encoding(), 1, static_cast<uint32_t>(length),
                      [floats, value](size_t, std::span<std::byte> out) {
                        const std::vector<float> values = read_floats(floats);
                        for (size_t i = 0; i < out.size() / sizeof(float); ++i) {
                          const float made = value(values, i);
                          std::memcpy(&out[i * sizeof made], &made, sizeof made);
                        }
                      }});
}

}  // namespace

const Encoding* weight_encoding_of(const StoredTensor& stored) {
  if (stored.converted) return stored.converted->encoding;
  if (stored.type == "F8_E4M3") return find_encoding("fp8");
  const Encoding* encoding = find_encoding(stored.type);
  return encoding != nullptr && !encoding->is_grouped() ? encoding : nullptr;
}

Tensor open_tensor(const StoredTensor& stored, const Encoding& encoding, TensorForm form,
                   float gain_offset) {
  using Values = std::span<const float>;
  check_axes(stored, form);
  Tensor rows = stored.converted ? *stored.converted : open_rows(stored, encoding);
  switch (form) {
    case TensorForm::transposed:
    case TensorForm::transposed_stack:
      if (stored.shape.size() > 1 && !stored.converted) return transposed_tensor(stored, rows);
      break;
    case TensorForm::vectors: return widened(stored, rows);
    case TensorForm::gain:
      if (gain_offset == 0) break;
      return derived_vector(stored, rows, [=](Values w, size_t i) { return w[i] + gain_offset; });
    case TensorForm::log_decay:
      return derived_vector(stored, rows, [](Values w, size_t i) {
        return static_cast<float>(-std::exp(double{w[i]}));
      });
    case TensorForm::filter:
      return derived_vector(stored, rows, [channels = rows.rows](Values w, size_t i) {
        return w[i % channels * (w.size() / channels) + i / channels];
      });
    case TensorForm::integers: return rows;
    case TensorForm::plain:
    case TensorForm::stack: break;
  }
  return stored.shape.size() == 1 ? widened(stored, rows) : rows;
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
