// Quantization: packs the blocks that block_fit.hpp chooses, as abi/encodings.md describes them.

#include "core/quantize/encode.hpp"

#include <bit>
#include <cstring>
#include <limits>

#include "core/quantize/block_fit.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

using namespace quantize;

/// Appends fields to a buffer that starts as zeros.
class Packer {
 public:
  explicit Packer(uint8_t* out) : out_(out) {}

  void number(std::integral auto value) {
    std::memcpy(out_, &value, sizeof value);
    out_ += sizeof value;
  }

  /// Appends a bit plane: `Bits` bits of each code, from bit `shift` up, in runs of `Run` bytes.
  /// Code i goes into byte i % Run of its run.
  template <int Bits, int Run, class Code>
  void planes(const Code* codes, int count, int shift = 0) {
    for (const Code* end = codes + count; codes != end; out_ += Run) {
      for (int bit = 0; bit < 8; bit += Bits, codes += Run) {
        for (int i = 0; i < Run; ++i) out_[i] |= (codes[i] >> shift & ((1 << Bits) - 1)) << bit;
      }
    }
  }

 private:
  uint8_t* out_;
};

template <class Levels, Minimum Kind>
void plain_blocks(const float* values, const float* weights, Packer out) {
  const PlainBlocks<Levels, Kind> blocks(values, weights);
  for (int block = 0; block < 8; ++block) {
    const uint8_t* codes = &blocks.codes[32 * block];
    out.number(blocks.scales[block]);
    if (Kind != Minimum::none) out.number(blocks.offsets[block]);
    if (Levels::highest - Levels::lowest == 31) out.planes<1, 1>(codes, 32, 4);
    out.planes<4, 16>(codes, 32);
  }
}

void q8_0(const float* values, const float* /*weights*/, Packer out) {
  for (const float* x = values; x != values + super_block_weights; x += 32) {
    float peak = 0;
    for (int i = 0; i < 32; ++i) peak = std::max(peak, std::abs(x[i]));
    const uint16_t scale = to_half(peak / 127);
    const Floats inverse = quotient(splat(1), splat(codec::f16_to_f32(scale)));
    out.number(scale);
    for (int i = 0; i < 32; i += lanes) {
      const Integers codes =
          EvenLevels<-128, 127>::code(Floats{x[i], x[i + 1], x[i + 2], x[i + 3]} * inverse);
      for (int lane = 0; lane < lanes; ++lane) out.number(static_cast<int8_t>(codes[lane] - 128));
    }
  }
}

void q2_k(const float* values, const float* weights, Packer out) {
  const SuperBlock<16, EvenLevels<0, 3>, Minimum::positive, 0, 15> block(values, weights);
  for (int g = 0; g < 16; ++g)
    out.number(static_cast<uint8_t>(block.group_scales[g] | block.group_minimums[g] << 4));
  out.planes<2, 32>(block.codes.data(), 256);
  out.number(block.scale);
  out.number(block.minimum);
}

void q3_k(const float* values, const float* weights, Packer out) {
  SuperBlock<16, EvenLevels<-4, 3>, Minimum::none, -32, 31> block(values, weights);
  for (int& scale : block.group_scales) scale += 32;
  out.planes<1, 32>(block.codes.data(), 256, 2);
  out.planes<2, 32>(block.codes.data(), 256);
  out.planes<4, 8>(block.group_scales.data(), 16);
  out.planes<2, 4>(block.group_scales.data(), 16, 4);
  out.number(block.scale);
}

template <int Highest>
void q4_k_or_q5_k(const float* values, const float* weights, Packer out) {
  const SuperBlock<32, EvenLevels<0, Highest>, Minimum::positive, 0, 63> block(values, weights);
  out.number(block.scale);
  out.number(block.minimum);
  for (const auto& six_bits : {block.group_scales, block.group_minimums}) {
    for (int g = 0; g < 4; ++g)
      out.number(static_cast<uint8_t>(six_bits[g] | six_bits[g + 4] >> 4 << 6));
  }
  for (int g = 4; g < 8; ++g)
    out.number(static_cast<uint8_t>((block.group_scales[g] & 15) | block.group_minimums[g] << 4));
  if (Highest > 15) out.planes<1, 32>(block.codes.data(), 256, 4);
  out.planes<4, 32>(block.codes.data(), 256);
}

void q6_k(const float* values, const float* weights, Packer out) {
  const SuperBlock<16, EvenLevels<-32, 31>, Minimum::none, -128, 127> block(values, weights);
  out.planes<4, 64>(block.codes.data(), 256);
  out.planes<2, 32>(block.codes.data(), 256, 4);
  for (const int scale : block.group_scales) out.number(static_cast<int8_t>(scale));
  out.number(block.scale);
}

void iq4_xs(const float* values, const float* weights, Packer out) {
  SuperBlock<32, Iq4Levels, Minimum::none, -32, 31> block(values, weights);
  for (int& scale : block.group_scales) scale += 32;
  out.number(block.scale);
  out.planes<2, 1>(block.group_scales.data(), 8, 4);
  out.planes<4, 1>(block.group_scales.data(), 8);
  out.planes<4, 16>(block.codes.data(), 256);
}

uint32_t as_f32(float value) { return std::bit_cast<uint32_t>(value); }

/// A bf16 is the top half of an f32, rounded to nearest with ties to even.
uint16_t as_bf16(float value) {
  constexpr uint16_t halfway = 0x8000;
  const auto kept = static_cast<uint16_t>(as_f32(value) >> 16);
  const auto dropped = static_cast<uint16_t>(as_f32(value));
  const bool rounds_up = dropped + kept % 2 > halfway;
  return kept + rounds_up;
}

template <auto Convert>
void floats(const float* values, const float* /*weights*/, Packer out) {
  for (int i = 0; i < super_block_weights; ++i) out.number(Convert(values[i]));
}

struct Encoder {
  std::string_view name;
  void (*encode)(const float* values, const float* weights, Packer out);
  bool is_fitted = true;
};

constexpr auto encoders = std::to_array<Encoder>({
    {"f32", floats<as_f32>, false},
    {"f16", floats<codec::f32_to_f16>, false},
    {"bf16", floats<as_bf16>, false},
    {"q8_0", q8_0, false},
    {"q4_0", plain_blocks<EvenLevels<-8, 7>, Minimum::none>},
    {"q4_1", plain_blocks<EvenLevels<0, 15>, Minimum::any>},
    {"q5_0", plain_blocks<EvenLevels<-16, 15>, Minimum::none>},
    {"q5_1", plain_blocks<EvenLevels<0, 31>, Minimum::any>},
    {"iq4_nl", plain_blocks<Iq4Levels, Minimum::none>},
    {"q2_k", q2_k},
    {"q3_k", q3_k},
    {"q4_k", q4_k_or_q5_k<15>},
    {"q5_k", q4_k_or_q5_k<31>},
    {"q6_k", q6_k},
    {"iq4_xs", iq4_xs},
});

using Span = std::array<float, super_block_weights>;

}  // namespace

std::vector<const Encoding*> writable_encodings() {
  std::vector<const Encoding*> all;
  all.reserve(encoders.size());
  for (const Encoder& encoder : encoders) all.push_back(find_encoding(encoder.name));
  return all;
}

bool heeds_importance(const Encoding& encoding) {
  const auto* encoder = std::ranges::find(encoders, encoding.name, &Encoder::name);
  return encoder != encoders.end() && encoder->is_fitted;
}

float largest_encodable(const Encoding& encoding) {
  if (encoding.name == "f32") return std::numeric_limits<float>::max();
  return encoding.name == "bf16" ? 0x1.fep127F : 65504;
}

std::vector<std::byte> encode_rows(const Encoding& encoding, std::span<const float> values,
                                   size_t columns, std::span<const float> importance) {
  const auto* encoder = std::ranges::find(encoders, encoding.name, &Encoder::name);
  if (encoder == encoders.end())
    fail(ErrorKind::internal, "there is no encoder for {}", encoding.name);
  // Blocks are independent, so 256 weights may span rows. The last are padded with zeros.
  std::vector<std::byte> bytes(encoding.row_bytes(values.size() + super_block_weights));
  for (size_t first = 0; first < values.size(); first += super_block_weights) {
    Span span{};
    std::copy_n(&values[first], std::min<size_t>(super_block_weights, values.size() - first),
                span.begin());
    Span weights;
    weights.fill(1);
    for (size_t i = 0, column = first % columns;
         encoder->is_fitted && !importance.empty() && i < super_block_weights; ++i) {
      weights[i] = importance[column];
      if (++column == columns) column = 0;
    }
    encoder->encode(span.data(), weights.data(),
                    Packer(reinterpret_cast<uint8_t*>(&bytes[encoding.row_bytes(first)])));
  }
  bytes.resize(encoding.row_bytes(values.size()));
  return bytes;
}

}  // namespace tenon
