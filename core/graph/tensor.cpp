#include "core/graph/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/support/error.hpp"

namespace tenon {
namespace {

bool is_permutation(std::span<const uint32_t> order, uint32_t columns) {
  std::vector<bool> taken(columns);
  for (const uint32_t column : order) {
    if (column >= columns || taken[column]) return false;
    taken[column] = true;
  }
  return order.size() == columns;
}

void check_grouping(const Tensor& tensor) {
  const auto& [group, scales, order] = tensor.grouping;
  const Encoding& encoding = *tensor.encoding;
  if (!encoding.is_grouped()) {
    if (group == 0 && scales == nullptr && !order) return;
    fail(ErrorKind::internal, "tensor {} is {}, which has no groups", tensor.name, encoding.name);
  }
  if (group == 0 || scales == nullptr || scales->block_weights != 1 || scales->is_grouped()) {
    fail(ErrorKind::invalid_file, "tensor {} is {}, but has no groups with f32, f16 or bf16 scales",
         tensor.name, encoding.name);
  }
  if (group % encoding.group_unit != 0 && group != tensor.columns) {
    fail(ErrorKind::unsupported,
         "tensor {} has groups of {} columns, but those of {} must be a multiple of {} or a row",
         tensor.name, group, encoding.name, encoding.group_unit);
  }
  if (order && !is_permutation(*order, tensor.columns)) {
    fail(ErrorKind::invalid_file, "tensor {}: its order does not name each of {} columns once",
         tensor.name, tensor.columns);
  }
}

}  // namespace

size_t Tensor::row_bytes() const {
  const size_t blocks = encoding->row_bytes(columns);
  if (grouping.columns == 0 || grouping.scales == nullptr) return blocks;
  const size_t groups = (size_t{columns} + grouping.columns - 1) / grouping.columns;
  return blocks + groups * (grouping.scales->block_bytes + encoding->zero_bytes);
}

void check_layout(const Tensor& tensor) {
  if (tensor.rows == 0 || tensor.columns == 0 ||
      tensor.columns % tensor.encoding->block_weights != 0) {
    fail(ErrorKind::invalid_file, "tensor {}: {} rows of {} are not whole blocks of {}",
         tensor.name, tensor.rows, tensor.columns, tensor.encoding->name);
  }
  check_grouping(tensor);
}

Tensor slice_rows(const Tensor& tensor, uint32_t first, uint32_t count) {
  if (first > tensor.rows || count > tensor.rows - first) {
    fail(ErrorKind::invalid_file, "tensor {} has {} rows, too few for {} from row {} on",
         tensor.name, tensor.rows, count, first);
  }
  const auto whole = std::make_shared<const Tensor::Reader>(tensor.read);
  Tensor::Reader::Map map;
  if (whole->can_map()) {
    map = [whole, offset = first * tensor.row_bytes()] { return whole->map() + offset; };
  }
  const auto read = [whole, first](size_t first_row, std::span<std::byte> out) {
    (*whole)(first + first_row, out);
  };
  return {tensor.name, tensor.encoding, count, tensor.columns, {read, map}, tensor.grouping};
}

Tensor join_rows(std::vector<Tensor> parts) {
  Tensor whole = parts.front();
  std::vector<uint64_t> ends;
  for (const Tensor& part : parts) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + part.rows);
    if (part.encoding == whole.encoding && part.columns == whole.columns &&
        part.row_bytes() == whole.row_bytes() && ends.back() <= INT32_MAX) {
      continue;
    }
    fail(ErrorKind::invalid_file, "the tensors {} and {} are not parts of one matrix", whole.name,
         part.name);
  }
  whole.rows = static_cast<uint32_t>(ends.back());
  const auto shared = std::make_shared<const std::pair<std::vector<Tensor>, std::vector<uint64_t>>>(
      std::move(parts), std::move(ends));
  whole.read = [shared, row_bytes = whole.row_bytes()](size_t row, std::span<std::byte> out) {
    const auto& [all, all_ends] = *shared;
    while (!out.empty()) {
      const size_t index = std::ranges::upper_bound(all_ends, row) - all_ends.begin();
      const Tensor& part = all.at(index);
      const size_t rows = std::min<size_t>(all_ends[index] - row, out.size() / row_bytes);
      part.read(row - (all_ends[index] - part.rows), out.first(rows * row_bytes));
      out = out.subspan(rows * row_bytes);
      row += rows;
    }
  };
  return whole;
}

Tensor computed_tensor(std::string name, uint32_t rows, uint32_t columns,
                       std::function<std::vector<float>()> values) {
  return {std::move(name), &f32_encoding(), rows, columns,
          [columns, values = std::move(values)](size_t first_row, std::span<std::byte> out) {
            std::memcpy(out.data(), &values().at(first_row * columns), out.size());
          }};
}

Tensor tensor_from_bytes(std::string name, const Encoding& encoding, uint32_t columns,
                         std::vector<std::byte> bytes, Grouping grouping) {
  Tensor tensor{std::move(name), &encoding, 0, columns, {}, std::move(grouping)};
  const size_t row_bytes = tensor.row_bytes();
  tensor.rows = static_cast<uint32_t>(bytes.size() / row_bytes);
  const auto data = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  const auto read = [data, row_bytes](size_t first_row, std::span<std::byte> out) {
    std::memcpy(out.data(), data->data() + first_row * row_bytes, out.size());
  };
  tensor.read = {read, [data] { return data->data(); }};
  return tensor;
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
