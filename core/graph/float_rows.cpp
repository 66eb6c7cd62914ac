#include "core/graph/float_rows.hpp"

#include <algorithm>

#include <tenon/codec/decode.hpp>
#include <tenon/codec/half.hpp>

namespace tenon {

std::vector<float> float_rows(const Tensor& tensor, size_t first_row, size_t rows) {
  std::vector<float> values(rows * tensor.columns);
  if (tensor.encoding == &f32_encoding()) {
    tensor.read(first_row, std::as_writable_bytes(std::span(values)));
    return values;
  }
  const auto& [group, scales, order] = tensor.grouping;
  const size_t row_bytes = tensor.row_bytes();
  std::vector<std::byte> bytes(rows * row_bytes);
  tensor.read(first_row, bytes);
  if (!tensor.encoding->is_grouped()) {
    tensor.encoding->dequantize(bytes.data(), values.size(), values.data());
    return values;
  }
  const codec::Decoder decode =
      codec::find_decoder({.size = sizeof(tenon_weight_desc),
                           .encoding = tensor.encoding->abi_name,
                           .columns = tensor.columns,
                           .row_bytes = row_bytes,
                           .group_columns = group,
                           .scale_encoding = scales != nullptr ? scales->abi_name : nullptr,
                           .column_order = order ? order->data() : nullptr});
  for (size_t row = 0; row < rows; ++row)
    decode(&bytes[row * row_bytes], &values[row * tensor.columns]);
  return values;
}

Tensor as_floats(const Tensor& tensor) {
  if (tensor.encoding == &f32_encoding()) return tensor;
  return {tensor.name, &f32_encoding(), tensor.rows, tensor.columns,
          [tensor](size_t first_row, std::span<std::byte> out) {
            const std::vector<float> values =
                float_rows(tensor, first_row, out.size() / sizeof(float) / tensor.columns);
            std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
          }};
}

Tensor as_halves(const Tensor& tensor) {
  return {tensor.name, find_encoding("f16"), tensor.rows, tensor.columns,
          [tensor](size_t first_row, std::span<std::byte> out) {
            const std::vector<float> values =
                float_rows(tensor, first_row, out.size() / sizeof(uint16_t) / tensor.columns);
            std::vector<uint16_t> halves(values.size());
            std::ranges::transform(values, halves.begin(), codec::f32_to_f16);
            std::ranges::copy(std::as_bytes(std::span(halves)), out.begin());
          }};
}

}  // namespace tenon
