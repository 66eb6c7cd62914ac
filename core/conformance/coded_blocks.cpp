// Synthetic blocks with a code for each weight.

#include <algorithm>
#include <array>
#include <string_view>

#include <tenon/abi/codebooks.h>

#include "core/conformance/row_generator.hpp"

namespace tenon::conformance {
namespace {

/// The scales are drawn unrounded. Packing rounds them to what the encoding can hold.
struct CodedBlock {
  float scale = 0;
  float minimum = 0;
  std::array<float, 16> group_scales{};
  std::array<int, 16> group_minimums{};
  std::array<uint8_t, 256> codes{};

  int group_scale(int g) const { return static_cast<int>(group_scales[g]); }
};

void put_rounded(float& number, uint8_t* out, float sign = 1) {
  put_half(to_half(sign * number), out);
  number = from_half(to_half(number));
}

/// Cuts the codes into runs that fill `span` bytes, and puts `width` bits of each code, from bit
/// `from` up, into them: the first `span` codes in the lowest bits of the bytes, and so on.
void put_runs(const CodedBlock& block, int count, int span, int width, int from, uint8_t* out) {
  const int per_byte = 8 / width;
  for (int i = 0; i < count; ++i) {
    put_field(out + i / (per_byte * span) * span + i % span, width, i / span % per_byte,
              block.codes[i] >> from);
  }
}

void pack_q2_0(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_runs(block, 64, 1, 2, 0, out + 2);
}

void pack_q4_0(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_runs(block, 32, 16, 4, 0, out + 2);
}

void pack_q4_1(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_rounded(block.minimum, out + 2, -1);
  put_runs(block, 32, 16, 4, 0, out + 4);
}

void pack_q5_0(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_runs(block, 32, 1, 1, 4, out + 2);
  put_runs(block, 32, 16, 4, 0, out + 6);
}

void pack_q5_1(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_rounded(block.minimum, out + 2, -1);
  put_runs(block, 32, 1, 1, 4, out + 4);
  put_runs(block, 32, 16, 4, 0, out + 8);
}

void pack_q8_0(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  for (int i = 0; i < 32; ++i) out[2 + i] = static_cast<uint8_t>(block.codes[i] - 128);
}

void pack_q2_k(CodedBlock& block, uint8_t* out) {
  for (int g = 0; g < 16; ++g) out[g] = block.group_scale(g) | block.group_minimums[g] << 4;
  put_runs(block, 256, 32, 2, 0, out + 16);
  put_rounded(block.scale, out + 80);
  put_rounded(block.minimum, out + 82);
}

void pack_q3_k(CodedBlock& block, uint8_t* out) {
  put_runs(block, 256, 32, 1, 2, out);
  put_runs(block, 256, 32, 2, 0, out + 32);
  for (int g = 0; g < 16; ++g) {
    put_field(out + 96 + g % 8, 4, g / 8, block.group_scale(g) + 32);
    put_field(out + 104 + g % 4, 2, g / 4, (block.group_scale(g) + 32) >> 4);
  }
  put_rounded(block.scale, out + 108);
}

void put_k_header(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  put_rounded(block.minimum, out + 2);
  for (int g = 0; g < 4; ++g) {
    const int later_scale = block.group_scale(4 + g);
    const int later_minimum = block.group_minimums[4 + g];
    out[4 + g] = block.group_scale(g) | later_scale >> 4 << 6;
    out[8 + g] = block.group_minimums[g] | later_minimum >> 4 << 6;
    out[12 + g] = (later_scale & 15) | (later_minimum & 15) << 4;
  }
}

void pack_q4_k(CodedBlock& block, uint8_t* out) {
  put_k_header(block, out);
  put_runs(block, 256, 32, 4, 0, out + 16);
}

void pack_q5_k(CodedBlock& block, uint8_t* out) {
  put_k_header(block, out);
  put_runs(block, 256, 32, 1, 4, out + 16);
  put_runs(block, 256, 32, 4, 0, out + 48);
}

void pack_q6_k(CodedBlock& block, uint8_t* out) {
  put_runs(block, 256, 64, 4, 0, out);
  put_runs(block, 256, 32, 2, 4, out + 128);
  for (int g = 0; g < 16; ++g) out[192 + g] = static_cast<uint8_t>(block.group_scale(g));
  put_rounded(block.scale, out + 208);
}

void pack_iq4_xs(CodedBlock& block, uint8_t* out) {
  put_rounded(block.scale, out);
  for (int g = 0; g < 8; ++g) {
    put_field(out + 2, 2, g, (block.group_scale(g) + 32) >> 4);
    put_field(out + 4, 4, g, block.group_scale(g) + 32);
  }
  put_runs(block, 256, 16, 4, 0, out + 8);
}

void pack_mxfp4(CodedBlock& block, uint8_t* out) {
  const int exponent = std::ilogb(block.scale);
  out[0] = static_cast<uint8_t>(exponent + 128);
  block.scale = std::ldexp(1.0F, exponent);
  put_runs(block, 32, 16, 4, 0, out + 1);
}

/// It has no scale of the whole block, so each group takes its share of that.
void pack_nvfp4(CodedBlock& block, uint8_t* out) {
  for (int g = 0; g < 4; ++g) {
    const float unrounded = std::abs(2 * block.scale * block.group_scales[g]);
    out[g] = to_e4m3_magnitude(std::clamp(unrounded, 0x1p-9F, 448.0F));
    block.group_scales[g] = from_e4m3_magnitude(out[g]) / 2;
  }
  block.scale = 1;
  put_runs(block, 64, 8, 4, 0, out + 4);
}

struct CodedFormat {
  std::string_view name;
  int highest_code;
  int offset;  ///< The code of zero. A format with neither this nor levels has minimums.
  int group;
  int lowest_group_scale;
  int highest_group_scale;
  float spread;
  void (*pack)(CodedBlock&, uint8_t* zeroed);
  const int8_t* levels = nullptr;

  int level(int code) const { return levels != nullptr ? levels[code] : code - offset; }
  bool has_minimums() const { return offset == 0 && levels == nullptr; }

  /// The 4-bit floats are a sign and a magnitude. All other levels ascend.
  int extreme_code(bool highest) const {
    if (levels == tenon_fp4_levels) return highest ? 7 : 15;
    return highest ? highest_code : 0;
  }
};

constexpr std::array formats{
    CodedFormat{"q2_0", 3, 1, 64, 1, 1, 1.2F, pack_q2_0},
    CodedFormat{"q4_0", 15, 8, 32, 1, 1, 4.6F, pack_q4_0},
    CodedFormat{"q4_1", 15, 0, 32, 1, 1, 4.6F, pack_q4_1},
    CodedFormat{"q5_0", 31, 16, 32, 1, 1, 9.2F, pack_q5_0},
    CodedFormat{"q5_1", 31, 0, 32, 1, 1, 9.2F, pack_q5_1},
    CodedFormat{"q8_0", 255, 128, 32, 1, 1, 74, pack_q8_0},
    CodedFormat{"q2_k", 3, 0, 16, 0, 15, 10, pack_q2_k},
    CodedFormat{"q3_k", 7, 4, 16, -32, 31, 43, pack_q3_k},
    CodedFormat{"q4_k", 15, 0, 32, 0, 63, 170, pack_q4_k},
    CodedFormat{"q5_k", 31, 0, 32, 0, 63, 342, pack_q5_k},
    CodedFormat{"q6_k", 63, 32, 16, -128, 127, 1366, pack_q6_k},
    CodedFormat{"iq4_nl", 15, 0, 32, 1, 1, 67, pack_q4_0, tenon_iq4_levels},
    CodedFormat{"iq4_xs", 15, 0, 32, -32, 31, 1245, pack_iq4_xs, tenon_iq4_levels},
    CodedFormat{"mxfp4", 15, 0, 32, 1, 1, 4.4F, pack_mxfp4, tenon_fp4_levels},
    CodedFormat{"nvfp4", 15, 0, 16, 1, 7, 26, pack_nvfp4, tenon_fp4_levels},
};

/// A quantizer gives a group of real weights a minimum that nearly centres it. Without that, the
/// groups' means would outweigh their codes, a product would hang on a few sums of its input, and
/// the error of a correct kernel would vary widely from row to row.
int minimum_beside(int group_scale, const CodedFormat& format, const RowGenerator& generator) {
  const int low = format.lowest_group_scale;
  const int high = format.highest_group_scale;
  if (generator.saturates() || generator.fill == Fill::any_scale)
    return generator.field(low, high, high);
  return std::clamp(group_scale + generator.random.between(-high / 10, high / 10), low, high);
}

CodedBlock draw_block(const CodedFormat& format, int weights, const RowGenerator& generator) {
  CodedBlock block{generator.scale(format.spread)};
  // This centres the weights on zero.
  block.minimum = block.scale * static_cast<float>(format.highest_code) / 2;
  const int low = format.lowest_group_scale;
  const int high = format.highest_group_scale;
  for (int g = 0; g < weights / format.group; ++g) {
    const int scale = generator.field(low, high, low < 0 && generator.row % 2 == 1 ? low : high);
    block.group_scales[g] = static_cast<float>(scale);
    if (format.has_minimums()) block.group_minimums[g] = minimum_beside(scale, format, generator);
  }
  for (int i = 0; i < weights; ++i) {
    block.codes[i] = generator.saturates() ? format.extreme_code(generator.is_highest())
                                           : generator.random.between(0, format.highest_code);
  }
  return block;
}

}  // namespace

bool make_coded_block(const Encoding& encoding, const RowGenerator& generator,
                      std::span<float> values, uint8_t* out) {
  const auto* format = std::ranges::find(formats, encoding.name, &CodedFormat::name);
  if (format == formats.end()) return false;
  CodedBlock block = draw_block(*format, static_cast<int>(values.size()), generator);
  format->pack(block, out);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t g = i / format->group;
    const double scale = double{block.scale} * block.group_scales[g];
    values[i] = static_cast<float>(scale * format->level(block.codes[i]) -
                                   double{block.minimum} * block.group_minimums[g]);
  }
  return true;
}

}  // namespace tenon::conformance
