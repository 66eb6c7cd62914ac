#include "loaders/adapter/factors.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/graph/float_rows.hpp"
#include "core/support/error.hpp"
#include "loaders/model/tensor_readers.hpp"

namespace tenon {
namespace {

/// An f32 matrix of the same name and shape, whose rows `make(first_row, rows)` returns.
template <class Make>
Tensor computed_like(const Tensor& matrix, Make make) {
  const size_t row_bytes = matrix.columns * sizeof(float);
  return {matrix.name, &f32_encoding(), matrix.rows, matrix.columns,
          [make = std::move(make), row_bytes](size_t first_row, std::span<std::byte> out) {
            if (out.empty()) return;
            std::memcpy(out.data(), make(first_row, out.size() / row_bytes).data(), out.size());
          }};
}

/// Whether `holds(first_row, rows)` for every slab of a matrix.
template <class Predicate>
bool all_slabs(const Tensor& matrix, Predicate holds) {
  const size_t rows = std::max<size_t>(1, (size_t{1} << 16) / matrix.columns);
  for (size_t first = 0; first < matrix.rows; first += rows) {
    if (!holds(first, std::min(rows, matrix.rows - first))) return false;
  }
  return true;
}

bool is_float(const Tensor& matrix) {
  const std::string_view name = matrix.encoding->name;
  return name == "f32" || name == "f16" || name == "bf16";
}

/// Row by row, since training new tokens changes only a few. Codes of b bits leave an error of
/// about 2^(1 - b) of a row's length, so the bound is four times that, and never under a tenth,
/// which FP8 needs. A row far shorter than the usual one may round to zeros.
bool equal_but_for_quantizing(const Tensor& copy, const Tensor& quantized) {
  std::vector<double> squared_lengths(copy.rows);
  std::vector<double> squared_errors(copy.rows);
  for (size_t row = 0; row < copy.rows; ++row) {
    const std::vector<float> exact = float_rows(copy, row, 1);
    const std::vector<float> rounded = float_rows(quantized, row, 1);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double error = double{exact[i]} - rounded[i];
      squared_lengths[row] += double{rounded[i]} * rounded[i];
      squared_errors[row] += error * error;
    }
  }
  const double bits = 8.0 * quantized.encoding->block_bytes / quantized.encoding->block_weights;
  const double bound = std::max(0.1, std::exp2(3 - bits));
  const double usual = std::reduce(squared_lengths.begin(), squared_lengths.end()) / copy.rows;
  return std::ranges::equal(squared_errors, squared_lengths, [&](double error, double length) {
    return error <= bound * bound * std::max(length, usual);
  });
}

}  // namespace

Tensor open_factor(const StoredTensor& stored, double scale) {
  if (stored.shape.size() != 2) {
    fail(ErrorKind::unsupported,
         "{}: tensor {} is not a matrix; there is no support for adapting experts or convolutions",
         stored.file->name(), stored.name);
  }
  if (stored.type != "F32" && stored.type != "F16" && stored.type != "BF16" &&
      stored.type != "Q8_0") {
    fail(ErrorKind::unsupported,
         "{}: tensor {} is {}, but an adapter's must be F32, F16, BF16 or Q8_0",
         stored.file->name(), stored.name, stored.type);
  }
  const Tensor matrix = open_tensor(stored, *find_encoding(stored.type));
  return computed_like(matrix, [matrix, scale](size_t first_row, size_t rows) {
    std::vector<float> values = float_rows(matrix, first_row, rows);
    for (float& value : values) value *= static_cast<float>(scale);
    return values;
  });
}

bool is_finite(const Tensor& factor) {
  return all_slabs(factor, [&](size_t first_row, size_t rows) {
    return std::ranges::all_of(float_rows(factor, first_row, rows),
                               [](float value) { return std::isfinite(value); });
  });
}

bool equal_but_for_rounding(const Tensor& copy, const Tensor& original) {
  if (!is_float(original)) return equal_but_for_quantizing(copy, original);
  // A step of bf16, and the least step of f16.
  const auto close = [](float x, float y) {
    return std::abs(x - y) <= std::abs(x) * 0x1p-7F + 0x1p-24F;
  };
  return all_slabs(copy, [&](size_t first_row, size_t rows) {
    return std::ranges::equal(float_rows(copy, first_row, rows),
                              float_rows(original, first_row, rows), close);
  });
}

}  // namespace tenon
