// The layout of weights and of the KV cache in the device's memory.
//
// A matrix is cut into strips of 16 rows, and a strip into panels of 256 columns, both padded with
// zeros. A panel has each row's codes in chunks of 16 bytes, and then its scales in words. Both are
// interleaved, so that 16 threads with a row each read 256 or 64 consecutive bytes, coalesced.
#pragma once

#include "kernels/common.hpp"

namespace tenon {
namespace gpu {

TENON_CONSTANT uint32_t strip_rows = 16;
TENON_CONSTANT uint32_t panel_columns = 256;

/// The columns that are decoded together, and whose activations share a scale.
TENON_CONSTANT uint32_t run_columns = 32;
TENON_CONSTANT uint32_t panel_runs = panel_columns / run_columns;

/// A quad is four bytes in a word.
TENON_CONSTANT uint32_t run_quads = run_columns / 4;

/// What a code stands for.
enum class Codes : uint32_t {
  uniform,  ///< The code minus the offset, which 8-bit codes have subtracted already.
  iq4,
  fp4,
  f32,
  f16,
  bf16,
  e4m3
};

/// How a row of a panel stores its scales. Minimums that have words of their own come last.
enum class Scales : uint32_t {
  none,
  halves,   ///< An f16 for each run.
  bytes,    ///< An f16 scale and minimum, and then each group's multiple of them.
  nibbles,  ///< As `bytes`, with both multiples in one byte.
  powers,   ///< An E8M0 exponent for each run.
  floats    ///< An f32 for each span of columns, and in place of a minimum, a byte of zero point.
};

/// Codes are cut into a plane of low bits and one of high bits. In a plane of b bits, a run has b
/// words, and its quad q lies in word q % b, shifted by q / b * b. Floats lie in their own order.
struct Layout {
  Codes codes;
  uint32_t low_bits;
  uint32_t high_bits;
  uint32_t offset;
  Scales scales;
  uint32_t group;  ///< The columns of one integer sum: a run, or half of one.
  bool has_minimums;
};

// clang-format off
#define TENON_INTEGER_FORMATS(X)                                \
  X(q4_0,       Codes::uniform, 4, 0,  8, Scales::halves,  32, false) \
  X(q4_1,       Codes::uniform, 4, 0,  0, Scales::halves,  32, true)  \
  X(q5_0,       Codes::uniform, 4, 1, 16, Scales::halves,  32, false) \
  X(q5_1,       Codes::uniform, 4, 1,  0, Scales::halves,  32, true)  \
  X(q8_0,       Codes::uniform, 8, 0,  0, Scales::halves,  32, false) \
  X(q2_k,       Codes::uniform, 2, 0,  0, Scales::nibbles, 16, true)  \
  X(q3_k,       Codes::uniform, 2, 1,  4, Scales::bytes,   16, false) \
  X(q4_k,       Codes::uniform, 4, 0,  0, Scales::bytes,   32, true)  \
  X(q5_k,       Codes::uniform, 4, 1,  0, Scales::bytes,   32, true)  \
  X(q6_k,       Codes::uniform, 4, 2, 32, Scales::bytes,   16, false) \
  X(iq4_nl,     Codes::iq4,     4, 0,  0, Scales::halves,  32, false) \
  X(iq4_xs,     Codes::iq4,     4, 0,  0, Scales::bytes,   32, false) \
  X(mxfp4,      Codes::fp4,     4, 0,  0, Scales::powers,  32, false) \
  X(int4_by_32, Codes::uniform, 4, 0,  0, Scales::floats,  32, true)  \
  X(int4_by_16, Codes::uniform, 4, 0,  0, Scales::floats,  16, true)  \
  X(int8_by_32, Codes::uniform, 8, 0,  0, Scales::floats,  32, true)  \
  X(int8_by_16, Codes::uniform, 8, 0,  0, Scales::floats,  16, true)

#define TENON_FLOAT_FORMATS(X)                           \
  X(f32,  Codes::f32,  32, 0, 0, Scales::none,   32, false) \
  X(f16,  Codes::f16,  16, 0, 0, Scales::none,   32, false) \
  X(bf16, Codes::bf16, 16, 0, 0, Scales::none,   32, false) \
  X(fp8,  Codes::e4m3,  8, 0, 0, Scales::floats, 32, false)
// clang-format on

enum class Format : uint32_t {
#define TENON_NAME(name, ...) name,
  TENON_INTEGER_FORMATS(TENON_NAME) TENON_FLOAT_FORMATS(TENON_NAME)
#undef TENON_NAME
};

TENON_EVERYWHERE Layout layout_of(Format format) {
  switch (format) {
#define TENON_CASE(name, ...) \
  case Format::name: return {__VA_ARGS__};
    TENON_INTEGER_FORMATS(TENON_CASE)
    TENON_FLOAT_FORMATS(TENON_CASE)
#undef TENON_CASE
  }
  return {};
}

TENON_EVERYWHERE bool is_integer(Layout layout) { return layout.codes < Codes::f32; }

TENON_EVERYWHERE uint32_t plane_chunks(uint32_t bits) {
  return bits * panel_columns / 8 / chunk_bytes;
}

/// `spans` is the number of a panel's scales, if they are floats.
TENON_EVERYWHERE uint32_t scale_words(Layout layout, uint32_t spans) {
  const uint32_t kinds = layout.has_minimums ? 2 : 1;
  switch (layout.scales) {
    case Scales::none: return 0;
    case Scales::halves: return kinds * panel_runs / 2;
    case Scales::bytes: return 1 + kinds * (panel_columns / layout.group) / 4;
    case Scales::nibbles: return 1 + panel_columns / layout.group / 4;
    case Scales::powers: return panel_runs / 4;
    case Scales::floats: return spans + (kinds - 1) * divide_up(spans, 4);
  }
  return 0;
}

TENON_EVERYWHERE uint32_t code_bytes(Layout layout) {
  return strip_rows * chunk_bytes * plane_chunks(layout.low_bits + layout.high_bits);
}

TENON_EVERYWHERE uint32_t panel_bytes(Layout layout, uint32_t spans) {
  return code_bytes(layout) + strip_rows * 4 * scale_words(layout, spans);
}

/// In a page, each head has its keys and then its values, in runs of 32 dimensions. A run has its
/// slots' chunks interleaved, and if it is quantized, then an f16 scale for each slot.
TENON_EVERYWHERE uint32_t cached_run_bytes(uint32_t bits) {
  return 32 * (bits * run_columns / 8 + (bits <= 8 ? 2 : 0));
}

}  // namespace gpu
}  // namespace tenon
