// MXFP4, as gpt-oss stores its experts: X_blocks [experts, outputs, blocks, 16] and
// X_scales [experts, outputs, blocks].

#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

constexpr size_t block_weights = 32;
constexpr size_t code_bytes = block_weights / 2;
constexpr std::byte not_a_number{0xFF};

void convert_mxfp4_module(Module& module) {
  for (const std::string part : {"gate_up_proj", "down_proj"}) {
    const std::optional<StoredTensor> codes = module.take_if_present(part + "_blocks");
    if (!codes) continue;
    const StoredTensor scales = module.take(part + "_scales");
    if (scales.shape.size() != 3) fail_tensor(scales, "must hold a matrix for each expert");
    expect_shape(*codes, {scales.shape[0], scales.shape[1], scales.shape[2], code_bytes});
    put_mxfp4(module, part, *codes, scales);
  }
}

}  // namespace

void put_mxfp4(Module& module, std::string_view part, const StoredTensor& codes,
               const StoredTensor& scales) {
  expect_type(codes, {"U8"});
  expect_type(scales, {"U8", "F8_E8M0"});
  const size_t blocks = checked_size(scales.shape.back(), scales);
  Tensor matrix{.encoding = find_encoding("mxfp4"),
                .rows = checked_size(scales.bytes / blocks, scales),
                .columns = checked_size(blocks * block_weights, scales)};

  const auto interleave = [blocks, file = scales.file, name = scales.name](auto from, auto to) {
    for (size_t block = 0; block < blocks; ++block) {
      if (from[block] == not_a_number) fail_scale(*file, name);
      std::byte* out = &to[block * (1 + code_bytes)];
      *out = from[block];
      pair_halves(from.subspan(blocks + block * code_bytes, code_bytes), out + 1);
    }
  };
  Plane apart = side_by_side({stored_plane(scales, matrix.rows), stored_plane(codes, matrix.rows)});
  matrix.read = reader_of(edited(std::move(apart), matrix.row_bytes(), interleave), matrix.rows);
  module.put(part, std::move(matrix), {scales.shape.begin(), scales.shape.end() - 1});
}

Converter mxfp4_converter(const ConfigReader& /*settings*/) { return {convert_mxfp4_module}; }

}  // namespace tenon
