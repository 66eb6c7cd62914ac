// Weights are drawn as fields and then packed, so their values are known without a decoder.

#include "core/conformance/weights.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

/// Rounds toward zero. `x` must be within f16's range.
uint16_t to_half(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const float magnitude = std::abs(x);
  const uint32_t narrow = magnitude < 0x1p-14F ? static_cast<uint32_t>(magnitude * 0x1p24F)
                                               : ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | narrow);
}

float from_half(uint16_t bits) {
  const uint32_t narrow = bits & 0x7fffU;
  const float magnitude = narrow < 0x400
                              ? static_cast<float>(narrow) * 0x1p-24F
                              : std::bit_cast<float>((narrow + ((127 - 15) << 10)) << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

struct Block {
  uint16_t scale = 0;    ///< f16.
  uint16_t minimum = 0;  ///< f16.
  std::array<int, 16> group_scales{};
  std::array<int, 16> group_minimums{};
  std::array<uint8_t, 256> codes{};
};

void put_half(uint16_t bits, uint8_t* out) { std::memcpy(out, &bits, sizeof bits); }

/// Each run of 2 * `span` codes fills the low halves of `span` bytes, and then the high halves.
void put_nibbles(const Block& block, int count, int span, uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[i / (2 * span) * span + i % span] |= (block.codes[i] & 15) << (i / span % 2 * 4);
  }
}

void put_k_header(const Block& block, uint8_t* out) {
  put_half(block.scale, out);
  put_half(block.minimum, out + 2);
  for (int g = 0; g < 4; ++g) {
    const int later_scale = block.group_scales[4 + g];
    const int later_minimum = block.group_minimums[4 + g];
    out[4 + g] = block.group_scales[g] | later_scale >> 4 << 6;
    out[8 + g] = block.group_minimums[g] | later_minimum >> 4 << 6;
    out[12 + g] = (later_scale & 15) | (later_minimum & 15) << 4;
  }
}

void pack_q4_0(const Block& block, uint8_t* out) {
  put_half(block.scale, out);
  put_nibbles(block, 32, 16, out + 2);
}

void pack_q5_0(const Block& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int i = 0; i < 32; ++i) out[2 + i / 8] |= block.codes[i] >> 4 << i % 8;
  put_nibbles(block, 32, 16, out + 6);
}

void pack_q8_0(const Block& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int i = 0; i < 32; ++i) out[2 + i] = static_cast<uint8_t>(block.codes[i] - 128);
}

void pack_q4_k(const Block& block, uint8_t* out) {
  put_k_header(block, out);
  put_nibbles(block, 256, 32, out + 16);
}

void pack_q5_k(const Block& block, uint8_t* out) {
  put_k_header(block, out);
  for (int i = 0; i < 256; ++i) out[16 + i % 32] |= block.codes[i] >> 4 << i / 32;
  put_nibbles(block, 256, 32, out + 48);
}

void pack_q6_k(const Block& block, uint8_t* out) {
  put_nibbles(block, 256, 64, out);
  for (int i = 0; i < 256; ++i) {
    out[128 + i / 128 * 32 + i % 32] |= block.codes[i] >> 4 << (i / 32 % 4 * 2);
  }
  for (int g = 0; g < 16; ++g) out[192 + g] = static_cast<uint8_t>(block.group_scales[g]);
  put_half(block.scale, out + 208);
}

struct Format {
  std::string_view name;
  int highest_code;
  int offset;  ///< The code of zero. A format without one has minimums.
  int group;
  int lowest_group_scale;
  int highest_group_scale;
  float spread;  ///< The root mean square of random weights whose block has a scale of 1.
  void (*pack)(const Block&, uint8_t* zeroed);
};

constexpr std::array formats{
    Format{"q4_0", 15, 8, 32, 1, 1, 4.6F, pack_q4_0},
    Format{"q5_0", 31, 16, 32, 1, 1, 9.2F, pack_q5_0},
    Format{"q8_0", 255, 128, 32, 1, 1, 74, pack_q8_0},
    Format{"q4_k", 15, 0, 32, 0, 63, 170, pack_q4_k},
    Format{"q5_k", 31, 0, 32, 0, 63, 342, pack_q5_k},
    Format{"q6_k", 63, 32, 16, -128, 127, 1366, pack_q6_k},
};

/// Draws the parts of one row.
struct RowMaker {
  Fill fill;
  uint32_t row;
  uint32_t columns;
  Random& random;

  float magnitude(float spread) const {
    switch (fill) {
      case Fill::product: return 1 / (spread * std::sqrt(static_cast<float>(columns)));
      case Fill::unit: return 1 / spread;
      case Fill::huge: return 3000;
      case Fill::tiny: return 3e-6F;
      case Fill::any_scale: return std::ldexp(1.0F, random.between(-24, 11));
      case Fill::saturating: break;
    }
    return 1;
  }

  /// Only a saturating row is all of one kind, and every third is not, so that no input cancels in
  /// all of them.
  bool is_highest() const { return row % 3 == 0 || (row % 3 == 2 && random.sign() > 0); }

  float number() const {
    if (fill == Fill::saturating) return is_highest() ? 127 : -128;
    return magnitude(1) * random.normal();
  }

  /// A quantizer gives a group of real weights a minimum that nearly centres it. Without that, the
  /// groups' means would outweigh their codes, a product would hang on a few sums of its input, and
  /// the error of an honest kernel would vary widely from row to row.
  int minimum_beside(int group_scale) const {
    if (fill == Fill::saturating) return 63;
    if (fill == Fill::any_scale) return random.between(0, 63);
    return std::clamp(group_scale + random.between(-6, 6), 0, 63);
  }

  Block block(const Format& format, int weights) const {
    Block block;
    const bool saturating = fill == Fill::saturating;
    const float scale =
        saturating ? 1 : random.sign() * magnitude(format.spread) * (0.75F + random.unit() / 2);
    block.scale = to_half(scale);
    // This centres the weights on zero.
    block.minimum = to_half(scale * static_cast<float>(format.highest_code) / 2);
    for (int g = 0; g < weights / format.group; ++g) {
      const bool negative = format.lowest_group_scale < 0 && row % 2 == 1;
      const int largest = negative ? format.lowest_group_scale : format.highest_group_scale;
      block.group_scales[g] =
          saturating ? largest
                     : random.between(format.lowest_group_scale, format.highest_group_scale);
      if (format.offset == 0) block.group_minimums[g] = minimum_beside(block.group_scales[g]);
    }
    for (int i = 0; i < weights; ++i) {
      block.codes[i] = saturating ? (is_highest() ? format.highest_code : 0)
                                  : random.between(0, format.highest_code);
    }
    return block;
  }
};

void make_blocks(const Encoding& encoding, const RowMaker& maker, std::span<float> values,
                 uint8_t* out) {
  const auto* format = std::ranges::find(formats, encoding.name, &Format::name);
  if (format == formats.end()) fail(ErrorKind::internal, "cannot make {} weights", encoding.name);
  const auto weights = static_cast<int>(encoding.block_weights);
  for (size_t first = 0; first < values.size(); first += weights, out += encoding.block_bytes) {
    const Block block = maker.block(*format, weights);
    format->pack(block, out);
    const double scale = from_half(block.scale);
    const double minimum = from_half(block.minimum);
    for (int i = 0; i < weights; ++i) {
      const int g = i / format->group;
      const int code = block.group_scales[g] * (block.codes[i] - format->offset);
      values[first + i] = static_cast<float>(scale * code - minimum * block.group_minimums[g]);
    }
  }
}

void make_floats(const Encoding& encoding, const RowMaker& maker, std::span<float> values,
                 uint8_t* out) {
  for (float& value : values) {
    value = maker.number();
    if (encoding.name == "f16") {
      put_half(to_half(value), out);
      value = from_half(to_half(value));
    } else if (encoding.name == "bf16") {
      const uint32_t bits = std::bit_cast<uint32_t>(value) & 0xffff0000;
      put_half(static_cast<uint16_t>(bits >> 16), out);
      value = std::bit_cast<float>(bits);
    } else {
      std::memcpy(out, &value, sizeof value);
    }
    out += encoding.block_bytes;
  }
}

}  // namespace

KnownWeight make_weight(const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                        Random& random) {
  const auto make_row = encoding.block_weights == 1 ? make_floats : make_blocks;
  const size_t row_bytes = encoding.row_bytes(columns);
  Matrix values(rows, columns);
  std::vector<std::byte> bytes(rows * row_bytes);
  for (uint32_t row = 0; row < rows; ++row) {
    make_row(encoding, {fill, row, columns, random}, values[row],
             reinterpret_cast<uint8_t*>(&bytes[row * row_bytes]));
  }
  return {tensor_from_bytes("matrix", encoding, columns, std::move(bytes)), std::move(values)};
}

KnownWeight make_vector(uint32_t columns, float mean, Random& random) {
  const Matrix values =
      tabulate(1, columns, [&](uint32_t, uint32_t) { return mean + random.normal() / 4; });
  return {tensor_from_floats("vector", values[0]), values};
}

}  // namespace tenon::conformance
