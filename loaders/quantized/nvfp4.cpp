// NVFP4 in safetensors: pairs of E2M1 codes [N, K / 2], an E4M3 scale for each 16 of them
// [N, K / 16], and one F32 factor for the whole matrix.

#include <algorithm>
#include <cstring>

#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

constexpr size_t group_weights = 16;
constexpr size_t group_bytes = group_weights / 2;
constexpr size_t block_groups = 4;

Tensor matrix_factor(const StoredTensor& stored, bool divides) {
  expect_type(stored, {"F32"});
  if (stored.bytes != sizeof(float)) fail_tensor(stored, "must be one number");
  const auto read = [stored, divides](size_t /*first_row*/, std::span<std::byte> out) {
    float factor = 0;
    stored.file->read(stored.offset, std::as_writable_bytes(std::span(&factor, 1)));
    if (divides) factor = 1 / factor;
    std::memcpy(out.data(), &factor, sizeof factor);
  };
  return {stored.name, &f32_encoding(), 1, 1, read};
}

}  // namespace

Tensor nvfp4_matrix(const StoredTensor& codes, const StoredTensor& scales) {
  expect_type(codes, {"U8"});
  expect_type(scales, {"F8_E4M3"});
  const auto [rows, pairs] = matrix_shape(codes);
  const size_t groups = divide_up(pairs, group_bytes);
  expect_shape(scales, {rows, groups});
  Tensor matrix{.encoding = find_encoding("nvfp4"),
                .rows = rows,
                .columns = checked_size(uint64_t{pairs} * 2, codes)};

  const auto interleave = [groups, file = scales.file, name = scales.name](auto from, auto to) {
    // The encoding has no sign and no NaN.
    if (std::ranges::max(from.first(groups)) >= std::byte{0x7F}) fail_scale(*file, name);
    std::byte* out = to.data();
    for (size_t group = 0; group < groups; ++group, out += group_bytes) {
      if (group % block_groups == 0) out = std::copy_n(&from[group], block_groups, out);
      pair_halves(from.subspan(groups + group * group_bytes, group_bytes), out);
    }
  };
  Plane apart = side_by_side({stored_plane(scales, rows), stored_plane(codes, rows)});
  const size_t row_bytes = apart.row_bytes;
  matrix.read = reader_of(edited(std::move(apart), row_bytes, interleave), rows);
  return matrix;
}

void put_nvfp4(Module& module, const StoredTensor& codes, const StoredTensor& scales,
               const StoredTensor& factor, bool factor_divides) {
  module.put("weight", nvfp4_matrix(codes, scales), {matrix_shape(codes).first});
  module.put("scale", matrix_factor(factor, factor_divides), {});
}

}  // namespace tenon
