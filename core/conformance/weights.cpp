#include "core/conformance/weights.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/conformance/row_generator.hpp"
#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

/// Writes `number` as f32, f16 or bf16, and returns its value after rounding.
float put_float(const Encoding& encoding, float number, uint8_t* out) {
  if (encoding.name == "f16") {
    put_half(to_half(number), out);
    return from_half(to_half(number));
  }
  if (encoding.name == "bf16") {
    const uint32_t bits = std::bit_cast<uint32_t>(number) & 0xffff0000;
    put_half(static_cast<uint16_t>(bits >> 16), out);
    return std::bit_cast<float>(bits);
  }
  std::memcpy(out, &number, sizeof number);
  return number;
}

void make_floats(const Tensor& tensor, const RowGenerator& generator, std::span<float> values,
                 uint8_t* out) {
  for (float& value : values) {
    const float size = generator.magnitude(1);
    const float number = generator.saturates() ? (generator.is_highest() ? 127 : -128)
                                               : size * generator.random.normal();
    value = put_float(*tensor.encoding, number, out);
    out += tensor.encoding->block_bytes;
  }
}

void make_blocks(const Tensor& tensor, const RowGenerator& generator, std::span<float> values,
                 uint8_t* out) {
  const Encoding& encoding = *tensor.encoding;
  for (; !values.empty(); values = values.subspan(encoding.block_weights)) {
    const std::span<float> block = values.first(encoding.block_weights);
    if (!make_coded_block(encoding, generator, block, out) &&
        !make_lattice_block(encoding, generator, block, out)) {
      fail(ErrorKind::internal, "cannot make {} weights", encoding.name);
    }
    out += encoding.block_bytes;
  }
}

/// A zero point near the middle of the codes, which centres the weights as a real quantizer does.
/// In a saturating row it is at the far end from the codes.
int draw_zero(int highest, const RowGenerator& generator) {
  if (generator.fill == Fill::any_scale) return generator.random.between(0, 255);
  const int extreme = generator.row % 3 == 0 ? 0 : generator.row % 3 == 1 ? highest : highest / 2;
  return generator.field(highest * 2 / 5, highest * 3 / 5, extreme);
}

float put_fp8(const RowGenerator& generator, uint8_t* out) {
  const auto bits = static_cast<uint8_t>(generator.field(0, 126, 126));
  const bool positive =
      generator.saturates() ? generator.is_highest() : generator.random.sign() > 0;
  *out = positive ? bits : bits | 0x80;
  return positive ? from_e4m3_magnitude(bits) : -from_e4m3_magnitude(bits);
}

void make_groups(const Tensor& tensor, const RowGenerator& generator, std::span<float> values,
                 uint8_t* out) {
  const auto& [group, scale_encoding, order] = tensor.grouping;
  const bool is_float = tensor.encoding->zero_bytes == 0;
  const int width = 8 / static_cast<int>(tensor.encoding->block_weights);
  const int highest = (1 << width) - 1;
  const uint32_t groups = (tensor.columns - 1) / group + 1;
  uint8_t* scales = out + tensor.encoding->row_bytes(tensor.columns);
  uint8_t* zeros = scales + groups * scale_encoding->block_bytes;

  for (uint32_t g = 0; g < groups; ++g, scales += scale_encoding->block_bytes) {
    const float spread = is_float ? 100 : 0.3F * static_cast<float>(highest);
    const float scale = put_float(*scale_encoding, generator.scale(spread), scales);
    if (!is_float) zeros[g] = static_cast<uint8_t>(draw_zero(highest, generator));
    for (uint32_t i = g * group; i < std::min((g + 1) * group, tensor.columns); ++i) {
      float& value = values[order ? (*order)[i] : i];
      if (is_float) {
        value = scale * put_fp8(generator, out + i);
      } else {
        const int code = generator.field(0, highest, generator.is_highest() ? highest : 0);
        put_field(out, width, static_cast<int>(i), code);
        value = scale * static_cast<float>(code - zeros[g]);
      }
    }
  }
}

}  // namespace

Grouping usual_grouping(const Encoding& encoding) {
  if (!encoding.is_grouped()) return {};
  return {128, find_encoding(encoding.zero_bytes != 0 ? "f16" : "f32")};
}

KnownWeight make_weight(const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                        Random& random, Grouping grouping) {
  if (grouping.columns == 0) grouping = usual_grouping(encoding);
  const Tensor shape{"matrix", &encoding, rows, columns, {}, grouping};
  const auto make_row = encoding.is_grouped()         ? make_groups
                        : encoding.block_weights == 1 ? make_floats
                                                      : make_blocks;
  FloatMatrix values(rows, columns);
  std::vector<std::byte> bytes(shape.bytes());
  for (uint32_t row = 0; row < rows; ++row) {
    make_row(shape, {fill, row, columns, random}, values[row],
             reinterpret_cast<uint8_t*>(&bytes[row * shape.row_bytes()]));
  }
  return {tensor_from_bytes(shape.name, encoding, columns, std::move(bytes), std::move(grouping)),
          std::move(values)};
}

Tensor repeat_rows(const Tensor& few, uint32_t rows) {
  Tensor tensor = few;
  tensor.rows = rows;
  tensor.read = [few, size = few.row_bytes()](size_t row, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(size)) few.read(row++ % few.rows, out.first(size));
  };
  return tensor;
}

KnownWeight make_vector(uint32_t columns, float mean, Random& random) {
  const FloatMatrix values =
      tabulate(1, columns, [&](uint32_t, uint32_t) { return mean + random.normal() / 4; });
  return {tensor_from_floats("vector", values[0]), values};
}

}  // namespace tenon::conformance
