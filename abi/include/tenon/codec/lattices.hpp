// GGUF's i-quants IQ1 to IQ3, whose codes index a lattice codebook, several weights at a time.
// abi/encodings.md describes the layouts.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <tenon/abi/codebooks.h>
#include <tenon/abi/encodings.h>
#include <tenon/codec/block_fields.hpp>

namespace tenon::codec {
namespace detail {

/// Expands a packed codebook to a byte for each coordinate: its level times `factor`, plus
/// `offset`.
template <class Point, size_t Count>
constexpr std::array<Point, Count> expand(const uint16_t (&points)[Count], const int8_t* levels,
                                          int factor = 1, int offset = 0) {
  constexpr int bits = sizeof(Point) == 8 ? 2 : 3;
  std::array<Point, Count> expanded{};
  for (size_t index = 0; index < Count; ++index) {
    Point point = 0;
    for (size_t i = 0; i < sizeof(Point); ++i) {
      const int8_t level = levels[points[index] >> bits * i & ((1 << bits) - 1)];
      point |= static_cast<Point>(level * factor + offset) << 8 * i;
    }
    expanded[index] = point;
  }
  return expanded;
}

/// For seven sign bits, their byte masks, with an eighth sign that gives them even parity.
inline constexpr auto even_byte_masks = [] {
  std::array<uint64_t, 128> masks{};
  for (unsigned bits = 0; bits < masks.size(); ++bits) {
    masks[bits] = byte_masks[bits | std::popcount(bits) % 2 << 7];
  }
  return masks;
}();

}  // namespace detail

/// A block whose levels lie within ±Offset, and whose `scale` counts in units of 1 / Divisor.
template <int Group, int Offset, int Divisor>
struct LatticeFields : BlockFields<256, Group> {
  static constexpr int highest = 2 * Offset, offset = Offset;
  static constexpr float scale_unit = 1.0F / Divisor;

  float scale_of(int g) const { return BlockFields<256, Group>::scale_of(g) * scale_unit; }

 protected:
  void set_scale(int g, unsigned stored) {
    this->group_scales[g] = static_cast<int8_t>(2 * stored + 1);
  }
  void set_nibble_scales(const uint8_t* bytes) {
    for (int g = 0; g < this->groups; g += 8) {
      const uint64_t stored = spread_nibbles(read_number<uint32_t>(bytes + g / 2));
      const uint64_t eight = 2 * stored + detail::in_eight_bytes(1);
      std::memcpy(&this->group_scales[g], &eight, sizeof eight);
    }
  }

  /// Stores the codes of one run of eight weights.
  void set_run(int run, uint64_t eight) { std::memcpy(&this->codes[8 * run], &eight, 8); }
  void set_run(int run, uint64_t magnitudes, uint64_t negative) {
    set_run(run, detail::in_eight_bytes(Offset) + magnitudes - 2 * (magnitudes & negative));
  }
};

/// An IQ1 weight is a level of -1, 0 or 1, shifted by 1/8 either way. Codes count in eighths.
template <int Group>
struct Iq1Fields : LatticeFields<Group, 9, 8> {
 protected:
  void set_point(int run, unsigned index, unsigned is_lowered) {
    this->set_run(run, points[index] - is_lowered * detail::in_eight_bytes(2));
  }

 private:
  static constexpr auto points =
      detail::expand<uint64_t>(tenon_iq1_points, tenon_iq1_levels, 8, Iq1Fields::offset + 1);
};

struct BlockIQ1_S : Iq1Fields<32> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ1_S;
  static constexpr int bytes = 50;

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int g = 0; g < groups; ++g) {
      const unsigned high = read_number<uint16_t>(block + 34 + 2 * g);
      set_scale(g, high >> 12 & 7);
      for (int i = 0; i < 4; ++i) {
        set_point(4 * g + i, block[2 + 4 * g + i] | (high >> 3 * i & 7) << 8, high >> 15);
      }
    }
  }
};

struct BlockIQ1_M : Iq1Fields<16> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ1_M;
  static constexpr int bytes = 56;

  void read(const uint8_t* __restrict block) {
    for (int g = 0; g < groups; ++g) {
      const unsigned high = block[32 + g];
      set_point(2 * g, block[2 * g] | (high & 7) << 8, high >> 3 & 1);
      set_point(2 * g + 1, block[2 * g + 1] | (high >> 4 & 7) << 8, high >> 7);
    }
    scale = 0;
    for (int i = 0; i < 4; ++i) {
      const unsigned word = read_number<uint16_t>(block + 48 + 2 * i);
      for (int j = 0; j < 4; ++j) set_scale(4 * i + j, word >> 3 * j & 7);
      scale |= word >> 12 << 4 * i;
    }
  }
};

struct BlockIQ2_XXS : LatticeFields<32, 43, 8> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ2_XXS;
  static constexpr int bytes = 66;
  static constexpr auto points = detail::expand<uint64_t>(tenon_iq2_xxs_points, tenon_iq2_levels);

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int g = 0; g < groups; ++g) {
      const auto word = read_number<uint32_t>(block + 6 + 8 * g);
      set_scale(g, word >> 28);
      for (int i = 0; i < 4; ++i) {
        set_run(4 * g + i, points[block[2 + 8 * g + i]],
                detail::even_byte_masks[word >> 7 * i & 127]);
      }
    }
  }
};

struct BlockIQ2_XS : LatticeFields<16, 43, 8> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ2_XS;
  static constexpr int bytes = 74;
  static constexpr auto points = detail::expand<uint64_t>(tenon_iq2_xs_points, tenon_iq2_levels);

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int run = 0; run < 32; ++run) {
      const auto word = read_number<uint16_t>(block + 2 + 2 * run);
      set_run(run, points[word & 511], detail::even_byte_masks[word >> 9]);
    }
    set_nibble_scales(block + 66);
  }
};

struct BlockIQ2_S : LatticeFields<16, 43, 8> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ2_S;
  static constexpr int bytes = 82;
  static constexpr auto points = detail::expand<uint64_t>(tenon_iq2_s_points, tenon_iq2_levels);

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int first = 0; first < 32; first += 4) {
      const unsigned high = block[66 + first / 4];
      for (int i = 0; i < 4; ++i) {
        set_run(first + i, points[block[2 + first + i] | (high >> 2 * i & 3) << 8],
                detail::byte_masks[block[34 + first + i]]);
      }
    }
    set_nibble_scales(block + 74);
  }
};

struct BlockIQ3_XXS : LatticeFields<32, 62, 4> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ3_XXS;
  static constexpr int bytes = 98;
  static constexpr auto points =
      detail::expand<uint32_t>(tenon_iq3_xxs_points, tenon_iq3_xxs_levels);

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int g = 0; g < groups; ++g) {
      const auto word = read_number<uint32_t>(block + 66 + 4 * g);
      set_scale(g, word >> 28);
      for (int i = 0; i < 4; ++i) {
        const uint8_t* index = block + 2 + 8 * g + 2 * i;
        set_run(4 * g + i, points[index[0]] | uint64_t{points[index[1]]} << 32,
                detail::even_byte_masks[word >> 7 * i & 127]);
      }
    }
  }
};

struct BlockIQ3_S : LatticeFields<32, 15, 1> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ3_S;
  static constexpr int bytes = 110;
  static constexpr auto points = detail::expand<uint32_t>(tenon_iq3_s_points, tenon_iq3_s_levels);

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int g = 0; g < groups; ++g) {
      const auto point = [&](int i) -> uint64_t {
        return points[block[2 + 8 * g + i] | (block[66 + g] >> i & 1) << 8];
      };
      for (int i = 0; i < 4; ++i) {
        set_run(4 * g + i, point(2 * i) | point(2 * i + 1) << 32,
                detail::byte_masks[block[74 + 4 * g + i]]);
      }
    }
    set_nibble_scales(block + 106);
  }
};

}  // namespace tenon::codec
