#include "loaders/files/stored_tensor.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/support/error.hpp"

namespace tenon {

void check_row_read(std::string_view name, uint64_t rows, size_t row_bytes, size_t first_row,
                    size_t bytes) {
  if (bytes % row_bytes != 0 || first_row > rows || bytes / row_bytes > rows - first_row) {
    fail(ErrorKind::internal, "a read of {} bytes from row {} does not fit the rows of tensor {}",
         bytes, first_row, name);
  }
}

Tensor::Reader stored_rows(const StoredTensor& stored, size_t row_bytes) {
  const auto read = [stored, row_bytes](size_t first_row, std::span<std::byte> out) {
    check_row_read(stored.name, stored.bytes / row_bytes, row_bytes, first_row, out.size());
    stored.file->read(stored.offset + first_row * row_bytes, out);
  };
  return {read, [file = stored.file, offset = stored.offset] { return file->map() + offset; }};
}

std::optional<uint64_t> checked_product(std::span<const uint64_t> factors) {
  uint64_t product = 1;
  for (const uint64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) return std::nullopt;
  }
  return product;
}

void check_no_overlap(std::span<const StoredTensor> tensors) {
  std::vector<const StoredTensor*> in_order;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes > 0) in_order.push_back(&tensor);
  }
  std::ranges::sort(in_order, {}, &StoredTensor::offset);
  for (size_t i = 1; i < in_order.size(); ++i) {
    const StoredTensor& before = *in_order[i - 1];
    if (before.offset + before.bytes > in_order[i]->offset) {
      fail(ErrorKind::invalid_file, "{} is damaged: tensors {} and {} overlap", before.file->name(),
           before.name, in_order[i]->name);
    }
  }
}

void check_unique_names(std::span<const StoredTensor> tensors) {
  std::unordered_map<std::string_view, const File*> homes;
  for (const StoredTensor& tensor : tensors) {
    const auto [home, is_new] = homes.emplace(tensor.name, tensor.file.get());
    if (!is_new) {
      fail(ErrorKind::invalid_file, "tensor {} is stored twice, in {} and in {}", tensor.name,
           home->second->name(), tensor.file->name());
    }
  }
}

}  // namespace tenon
