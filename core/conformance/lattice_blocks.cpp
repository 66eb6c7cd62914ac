// Synthetic blocks whose codes select points of a lattice.

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include <tenon/abi/codebooks.h>

#include "core/conformance/row_generator.hpp"

namespace tenon::conformance {
namespace {

constexpr int runs = 32;  // Of eight weights.

struct LatticeBlock {
  uint16_t scale = 0;  ///< f16.
  std::array<unsigned, 16> group_scales{};
  std::array<unsigned, 2 * runs> points{};
  std::array<unsigned, runs> signs{};  ///< In the IQ1 types, 1 for a run that is lowered.
};

/// The word of a group that holds seven signs for each of its runs, and its scale.
void put_signs_and_scale(const LatticeBlock& block, int g, uint8_t* out) {
  for (int i = 0; i < 4; ++i) put_field(out, 7, i, block.signs[4 * g + i]);
  put_field(out, 4, 7, block.group_scales[g]);
}

/// The layout that IQ2_S and IQ3_S share, but for its order: the low bytes of the indices, their
/// `width` high bits, the signs and the scales.
void put_planes(const LatticeBlock& block, int width, int high_at, int signs_at, int scales_at,
                uint8_t* out) {
  put_half(block.scale, out);
  for (int i = 0; i < 2 * runs / width; ++i) {
    put_field(out + 2, 8, i, block.points[i]);
    put_field(out + high_at, width, i, block.points[i] >> 8);
  }
  for (int run = 0; run < runs; ++run) put_field(out + signs_at, 8, run, block.signs[run]);
  for (int g = 0; g < 8 * width; ++g) put_field(out + scales_at, 4, g, block.group_scales[g]);
}

void pack_iq1_s(const LatticeBlock& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int run = 0; run < runs; ++run) {
    uint8_t* word = out + 34 + run / 4 * 2;
    put_field(out + 2, 8, run, block.points[run]);
    put_field(word, 3, run % 4, block.points[run] >> 8);
    put_field(word, 3, 4, block.group_scales[run / 4]);
    put_field(word, 1, 15, block.signs[run]);
  }
}

void pack_iq1_m(const LatticeBlock& block, uint8_t* out) {
  for (int run = 0; run < runs; ++run) {
    put_field(out, 8, run, block.points[run]);
    put_field(out + 32, 4, run, block.points[run] >> 8 | block.signs[run] << 3);
  }
  for (int g = 0; g < 16; ++g) put_field(out + 48 + g / 4 * 2, 3, g % 4, block.group_scales[g]);
  for (int i = 0; i < 4; ++i) put_field(out + 48 + 2 * i, 4, 3, block.scale >> 4 * i);
}

void pack_iq2_xxs(const LatticeBlock& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int run = 0; run < runs; ++run)
    put_field(out + 2 + run / 4 * 8, 8, run % 4, block.points[run]);
  for (int g = 0; g < 8; ++g) put_signs_and_scale(block, g, out + 6 + 8 * g);
}

void pack_iq2_xs(const LatticeBlock& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int run = 0; run < runs; ++run) {
    put_field(out + 2, 16, run, block.points[run] | block.signs[run] << 9);
  }
  for (int g = 0; g < 16; ++g) put_field(out + 66, 4, g, block.group_scales[g]);
}

void pack_iq2_s(const LatticeBlock& block, uint8_t* out) { put_planes(block, 2, 66, 34, 74, out); }

void pack_iq3_xxs(const LatticeBlock& block, uint8_t* out) {
  put_half(block.scale, out);
  for (int i = 0; i < 2 * runs; ++i) put_field(out + 2, 8, i, block.points[i]);
  for (int g = 0; g < 8; ++g) put_signs_and_scale(block, g, out + 66 + 4 * g);
}

void pack_iq3_s(const LatticeBlock& block, uint8_t* out) { put_planes(block, 1, 66, 74, 106, out); }

enum class Signs { any, even, shift_by_run, shift_by_group };

struct LatticeFormat {
  std::string_view name;
  std::span<const uint16_t> points;
  const int8_t* levels;
  int coordinates;
  int group;
  Signs signs;
  float unit;
  float spread;
  void (*pack)(const LatticeBlock&, uint8_t* zeroed);

  bool shifts() const { return signs == Signs::shift_by_run || signs == Signs::shift_by_group; }

  int level(uint16_t point, int coordinate) const {
    return levels[coordinates == 8 ? point >> 2 * coordinate & 3 : point >> 3 * coordinate & 7];
  }
  int sum(uint16_t point) const {
    int total = 0;
    for (int i = 0; i < coordinates; ++i) total += level(point, i);
    return total;
  }
};

constexpr std::array lattice_formats{
    LatticeFormat{"iq1_s", tenon_iq1_points, tenon_iq1_levels, 8, 32, Signs::shift_by_group, 1, 7,
                  pack_iq1_s},
    LatticeFormat{"iq1_m", tenon_iq1_points, tenon_iq1_levels, 8, 16, Signs::shift_by_run, 1, 7,
                  pack_iq1_m},
    LatticeFormat{"iq2_xxs", tenon_iq2_xxs_points, tenon_iq2_levels, 8, 32, Signs::even, 0.125, 52,
                  pack_iq2_xxs},
    LatticeFormat{"iq2_xs", tenon_iq2_xs_points, tenon_iq2_levels, 8, 16, Signs::even, 0.125, 52,
                  pack_iq2_xs},
    LatticeFormat{"iq2_s", tenon_iq2_s_points, tenon_iq2_levels, 8, 16, Signs::any, 0.125, 52,
                  pack_iq2_s},
    LatticeFormat{"iq3_xxs", tenon_iq3_xxs_points, tenon_iq3_xxs_levels, 4, 32, Signs::even, 0.25,
                  150, pack_iq3_xxs},
    LatticeFormat{"iq3_s", tenon_iq3_s_points, tenon_iq3_s_levels, 4, 32, Signs::any, 1, 145,
                  pack_iq3_s},
};

unsigned draw_signs(const LatticeFormat& format, const RowGenerator& generator) {
  const int all = format.shifts() ? 1 : 255;
  const unsigned signs = generator.field(0, all, generator.is_highest() ? 0 : all);
  return format.signs == Signs::even ? signs ^ std::popcount(signs) % 2 << 7 : signs;
}

LatticeBlock draw_block(const LatticeFormat& format, const RowGenerator& generator) {
  LatticeBlock block{to_half(generator.scale(format.spread))};
  const int high = format.shifts() ? 7 : 15;
  for (unsigned& scale : block.group_scales) scale = generator.field(0, high, high);

  auto largest = format.points.begin();
  if (generator.saturates()) {
    largest = std::ranges::max_element(format.points, {},
                                       [&](uint16_t point) { return format.sum(point); });
  }
  for (unsigned& point : block.points) {
    point = generator.field(0, static_cast<int>(format.points.size()) - 1,
                            static_cast<int>(largest - format.points.begin()));
  }
  for (int run = 0; run < runs; ++run) {
    const bool repeats = format.signs == Signs::shift_by_group && run % 4 != 0;
    block.signs[run] = repeats ? block.signs[run - 1] : draw_signs(format, generator);
  }
  return block;
}

}  // namespace

bool make_lattice_block(const Encoding& encoding, const RowGenerator& generator,
                        std::span<float> values, uint8_t* out) {
  const auto* format = std::ranges::find(lattice_formats, encoding.name, &LatticeFormat::name);
  if (format == lattice_formats.end()) return false;
  const LatticeBlock block = draw_block(*format, generator);
  format->pack(block, out);
  for (int i = 0; i < 8 * runs; ++i) {
    const uint16_t point = format->points[block.points[i / format->coordinates]];
    const double level = format->level(point, i % format->coordinates);
    const unsigned signs = block.signs[i / 8];
    const double weight = format->shifts() ? level + (signs != 0 ? -0.125 : 0.125)
                                           : level * ((signs >> i % 8 & 1) != 0 ? -1 : 1);
    values[i] = static_cast<float>(weight * from_half(block.scale) * format->unit *
                                   (2 * block.group_scales[i / format->group] + 1));
  }
  return true;
}

}  // namespace tenon::conformance
