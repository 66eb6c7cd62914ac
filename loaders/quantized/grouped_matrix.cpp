#include "loaders/quantized/grouped_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Order = std::vector<uint32_t>;

uint32_t within(uint32_t size, uint32_t whole) { return size == 0 ? whole : std::min(size, whole); }

void reorder_bytes(const Order& order, std::span<const std::byte> from, std::span<std::byte> to) {
  const uint32_t* column = order.data();
  for (std::byte& code : to) code = from[*column++];
}

void reorder_nibbles(const Order& order, std::span<const std::byte> from, std::span<std::byte> to) {
  const uint32_t* column = order.data();
  for (std::byte& pair : to) {
    pair = packed_number<4>(from.data(), column[0]) | packed_number<4>(from.data(), column[1]) << 4;
    column += 2;
  }
}

/// E8M0 is a bare exponent, whose 0 stands for a number that is subnormal in bf16.
void powers_as_bf16(std::span<const std::byte> from, std::span<std::byte> to) {
  for (size_t i = 0; i < from.size(); ++i) {
    const auto exponent = std::to_integer<uint16_t>(from[i]);
    const uint16_t bits = exponent == 0 ? 1 << 6 : exponent << 7;
    std::memcpy(&to[i * sizeof bits], &bits, sizeof bits);
  }
}

bool all_finite(std::span<const std::byte> floats, const Encoding& type) {
  const uint16_t exponent = type.name == "f16" ? 0x7C00 : 0x7F80;  // In the top 16 bits.
  for (size_t end = type.block_bytes; end <= floats.size(); end += type.block_bytes) {
    uint16_t top = 0;
    std::memcpy(&top, &floats[end - sizeof top], sizeof top);
    if ((top & exponent) == exponent) return false;
  }
  return true;
}

}  // namespace

GroupedMatrix::GroupedMatrix(std::string_view encoding, uint32_t rows, uint32_t columns,
                             ScaleBlock block, Plane codes)
    : tensor_{.encoding = find_encoding(encoding), .rows = rows, .columns = columns},
      block_{within(block.rows, rows), within(block.columns, columns)},
      codes_(trimmed(std::move(codes), encoding == "int4" ? columns / 2 : columns)) {
  tensor_.grouping.columns = block_.columns;
}

Plane GroupedMatrix::per_block(const StoredTensor& stored) const {
  const uint64_t rows = divide_up(tensor_.rows, block_.rows);
  // Writers differ in whether they keep a size of 1.
  const bool squeezed = groups() == 1 && stored.shape.size() < 2;
  if (!squeezed || checked_product(stored.shape) != rows) expect_shape(stored, {rows, groups()});
  return repeated(stored_plane(stored, rows), block_.rows);
}

void GroupedMatrix::set_scales(const StoredTensor& stored, Plane plane) {
  const bool are_powers = stored.type == "F8_E8M0" || stored.type == "U8";
  if (!are_powers) expect_type(stored, {"F32", "F16", "BF16"});
  const Encoding* type = find_encoding(are_powers ? "bf16" : stored.type);
  const auto widen = [are_powers, type, file = stored.file, name = stored.name](auto from,
                                                                                auto to) {
    if (are_powers) {
      powers_as_bf16(from, to);
    } else {
      std::memcpy(to.data(), from.data(), to.size());
    }
    if (!all_finite(to, *type)) fail_scale(*file, name);
  };
  tensor_.grouping.scales = type;
  scales_ = edited(std::move(plane), type->row_bytes(groups()), widen);
}

void GroupedMatrix::order_by(const StoredTensor& groups) {
  const std::vector<int64_t> group_of = read_integers(groups, tensor_.columns);
  // compressed-tensors writes this for a module that it did not reorder.
  if (std::ranges::count(group_of, -1) == std::ssize(group_of)) return;

  auto order = std::make_shared<Order>(tensor_.columns);
  std::vector<uint32_t> filled(this->groups());
  for (uint32_t column = 0; column < tensor_.columns; ++column) {
    const auto group = static_cast<uint64_t>(group_of[column]);
    const bool has_room = group < filled.size() && filled[group] < block_.columns &&
                          group * block_.columns + filled[group] < tensor_.columns;
    if (!has_room) {
      fail_tensor(groups, fmt::format("does not divide the columns into groups of {}: it puts "
                                      "column {} into group {}",
                                      block_.columns, column, group_of[column]));
    }
    (*order)[group * block_.columns + filled[group]++] = column;
  }
  if (std::ranges::is_sorted(*order)) return;

  tensor_.grouping.order = order;
  const size_t row_bytes = codes_.row_bytes;
  const auto reorder = row_bytes == tensor_.columns ? reorder_bytes : reorder_nibbles;
  codes_ = edited(std::move(codes_), row_bytes,
                  [reorder, order](auto from, auto to) { reorder(*order, from, to); });
}

Tensor GroupedMatrix::tensor() && {
  std::vector<Plane> planes{std::move(codes_), std::move(scales_)};
  if (zero_points_) planes.push_back(*std::move(zero_points_));
  tensor_.read = reader_of(side_by_side(std::move(planes)), tensor_.rows);
  return std::move(tensor_);
}

void GroupedMatrix::put_into(Module& module) && {
  const uint32_t rows = tensor_.rows;
  module.put("weight", std::move(*this).tensor(), {rows});
}

void fail_scale(const File& file, std::string_view tensor) {
  fail(ErrorKind::invalid_file, "{}: tensor {} holds a scale that is not finite", file.name(),
       tensor);
}

}  // namespace tenon
