#include "loaders/quantized/module.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/support/error.hpp"

namespace tenon {

const StoredTensor* Module::find(std::string_view part) const {
  for (const StoredTensor& tensor : tensors) {
    if (std::string_view(tensor.name).substr(prefix_.size()) == part) return &tensor;
  }
  return nullptr;
}

std::optional<StoredTensor> Module::take_if_present(std::string_view part) {
  const StoredTensor* found = find(part);
  if (found == nullptr) return std::nullopt;
  StoredTensor tensor = *found;
  tensors.erase(tensors.begin() + (found - tensors.data()));
  file_ = tensor.file;
  return tensor;
}

StoredTensor Module::take(std::string_view part) {
  if (std::optional<StoredTensor> tensor = take_if_present(part)) return *std::move(tensor);
  fail(ErrorKind::invalid_file, "{}: the quantization_config calls for {}{}, but there is none",
       (file_ ? file_ : tensors.front().file)->name(), prefix_, part);
}

void Module::put(std::string_view part, Tensor matrix, std::vector<uint64_t> leading_sizes) {
  if (const StoredTensor* other = find(part)) fail_tensor(*other, "is also stored quantized");
  matrix.name = fmt::format("{}{}", prefix_, part);
  try {
    check_layout(matrix);
  } catch (const Error& error) {
    fail(ErrorKind::unsupported, "{}: {}", file_->name(), error.what());
  }
  StoredTensor stored{matrix.name, std::string(matrix.encoding->name), std::move(leading_sizes),
                      file_};
  stored.shape.push_back(matrix.columns);
  stored.converted = std::make_shared<const Tensor>(std::move(matrix));
  tensors.push_back(std::move(stored));
}

void fail_tensor(const StoredTensor& tensor, std::string_view fault) {
  fail(ErrorKind::invalid_file, "{}: tensor {} ({} [{}]) {}", tensor.file->name(), tensor.name,
       tensor.type, fmt::join(tensor.shape, ", "), fault);
}

void expect_type(const StoredTensor& tensor, std::initializer_list<std::string_view> types) {
  if (std::ranges::find(types, tensor.type) != types.end()) return;
  fail_tensor(tensor, fmt::format("must be of type {}", fmt::join(types, " or ")));
}

void expect_shape(const StoredTensor& tensor, const std::vector<uint64_t>& shape) {
  if (tensor.shape == shape) return;
  fail_tensor(tensor, fmt::format("must have the shape [{}], by the quantization_config and the "
                                  "module's other tensors",
                                  fmt::join(shape, ", ")));
}

std::pair<uint32_t, uint32_t> matrix_shape(const StoredTensor& tensor) {
  if (tensor.shape.size() != 2) fail_tensor(tensor, "must be a matrix");
  return {checked_size(tensor.shape[0], tensor), checked_size(tensor.shape[1], tensor)};
}

uint32_t checked_size(uint64_t size, const StoredTensor& tensor) {
  if (size == 0 || size > INT32_MAX) fail_tensor(tensor, "gives a size that is out of range");
  return static_cast<uint32_t>(size);
}

std::vector<int64_t> read_integers(const StoredTensor& tensor, uint64_t length) {
  expect_type(tensor, {"I32", "I64"});
  expect_shape(tensor, {length});
  const auto read = [&](auto values) {
    tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return std::vector<int64_t>(values.begin(), values.end());
  };
  return tensor.type == "I32" ? read(std::vector<int32_t>(length))
                              : read(std::vector<int64_t>(length));
}

}  // namespace tenon
