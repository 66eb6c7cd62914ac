#include "core/graph/tensor.hpp"

#include <cstring>
#include <memory>

#include "core/support/error.hpp"

namespace tenon {

Tensor tensor_from_bytes(std::string name, const Encoding& encoding, uint32_t columns,
                         std::vector<std::byte> bytes) {
  const size_t row_bytes = encoding.row_bytes(columns);
  const auto rows = static_cast<uint32_t>(bytes.size() / row_bytes);
  auto data = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {std::move(name), &encoding, rows, columns,
          [data, row_bytes](size_t first_row, std::span<std::byte> out) {
            std::memcpy(out.data(), data->data() + first_row * row_bytes, out.size());
          }};
}

Tensor tensor_from_floats(std::string name, std::span<const float> values) {
  const auto bytes = std::as_bytes(values);
  return tensor_from_bytes(std::move(name), f32_encoding(), static_cast<uint32_t>(values.size()),
                           {bytes.begin(), bytes.end()});
}

std::vector<float> read_floats(const Tensor& tensor) {
  if (tensor.encoding != &f32_encoding()) {
    fail(ErrorKind::invalid_file, "tensor {} is {}, but must be f32", tensor.name,
         tensor.encoding->name);
  }
  std::vector<float> values(size_t{tensor.rows} * tensor.columns);
  tensor.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace tenon
