// Lossless compression of BF16 weights to 12 bits.
//
// The high byte of a BF16 has its sign and the top of its exponent. Among a block of a trained
// matrix, nearly all high bytes are of 16 kinds. So a weight is stored as its low byte and a 4-bit
// index into the block's table, and the few others are escapes, which the block lists.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <forward_list>
#include <functional>
#include <mutex>
#include <numeric>

#include "byte_vector.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// `Vectors` vectors of BF16 values. What they stand for, and `Header`, are up to the user.
template <int Vectors, class Header>
class Bf16Block {
  /// A group is four vectors. Each of its two halves is a vector of low bytes and one of high ones.
  static constexpr size_t groups = Vectors / 4;
  static constexpr size_t half = sizeof(Words);
  static constexpr size_t count = groups * 2 * half;

 public:
  /// A block with too many escapes indexes the low nibbles of its high bytes, and has their other
  /// nibbles here. It then takes 16 bits a weight after all.
  class Overflow {
   public:
    Words* add() {
      const std::scoped_lock lock(mutex_);
      return blocks_.emplace_front().data();
    }

   private:
    std::mutex mutex_;
    std::forward_list<std::array<Words, groups>> blocks_;
  };

  void pack(const Words* vectors, Overflow& overflow) {
    Plane low, high;
    split(vectors, low, high);
    choose_table(high);
    Plane indices = indices_of(high);
    high_nibbles_ = nullptr;
    if (!list_escapes(high, indices)) {
      std::iota(table_, table_ + 16, 0);
      escapes_[0].group = no_group;
      indices = high;
      Words* nibbles = overflow.add();
      for (size_t g = 0; g < groups; ++g) nibbles[g] = join_nibbles(high, g, 4);
      high_nibbles_ = nibbles;
    }
    for (size_t g = 0; g < groups; ++g) {
      groups_[g].indices = join_nibbles(indices, g, 0);
      std::memcpy(groups_[g].low, &low[2 * half * g], 2 * half);
    }
  }

  /// Calls `body(group, vectors)` for each four vectors, in order.
  template <class Ahead, class Body>
  TENON_INLINE void for_each_group(const Ahead& ahead, const Body& body) const {
    const Escape* escape = escapes_;
    const Words* high_nibbles = high_nibbles_;
    constexpr size_t leading = sizeof(Bf16Block) - sizeof groups_;
    ahead.template fetch<leading>(this, 0);
    const Ahead later = ahead.rest(leading, leading);
#pragma GCC unroll 1
    for (size_t g = 0; g < groups; ++g) {
      later.template fetch<sizeof(Group)>(groups_, g);
      const Group& group = groups_[g];
      Words first = isa::look_up(table_, group.indices & low_nibbles);
      Words second = isa::look_up(table_, group.indices >> 4 & low_nibbles);
      if (high_nibbles != nullptr) [[unlikely]] {
        first |= high_nibbles[g] << 4 & ~low_nibbles;
        second |= high_nibbles[g] & ~low_nibbles;
      }
      for (; escape->group == g; ++escape) [[unlikely]] {
        first = with_byte(first, escape->place, escape->high);
        second = with_byte(second, escape->place ^ half, escape->high);
      }
      const auto [a, b] = interleave_bytes(group.low[0], first);
      const auto [c, d] = interleave_bytes(group.low[1], second);
      body(g, std::array{a, b, c, d});
    }
  }

  /// Value `index`, counted through all the vectors.
  Bf16 operator[](size_t index) const {
    const size_t g = index / (2 * half);
    const size_t place = index / half % 2 * half + place_in_half(index % half);
    const auto nibble_in = [&](const Words& pairs) {
      return bytes_of(&pairs)[place % half] >> place / half * 4 & 0x0f;
    };
    unsigned high = table_[nibble_in(groups_[g].indices)];
    if (high_nibbles_ != nullptr) high |= nibble_in(high_nibbles_[g]) << 4;
    for (const Escape* escape = escapes_; escape->group <= g; ++escape) {
      if (escape->group == g && escape->place == place) high = escape->high;
    }
    return {static_cast<uint16_t>(high << 8 | bytes_of(groups_[g].low)[place])};
  }

  Header header;

 private:
  using Plane = std::array<uint8_t, count>;

  struct Group {
    Words indices;  ///< The first half's are the low nibbles.
    Words low[2];
  };
  struct Escape {
    uint8_t group;
    uint8_t place;  ///< Among the group's bytes.
    uint8_t high;
  };

  static constexpr size_t max_escapes = 12;
  static constexpr uint8_t no_group = 0xff;
  static constexpr uint8_t no_index = 0xff;
  static constexpr uint32_t low_nibbles = 0x0f0f0f0f;

  static const uint8_t* bytes_of(const Words* vectors) {
    return reinterpret_cast<const uint8_t*>(vectors);
  }

  /// Where a value of two vectors must lie for interleave_bytes() to put it back.
  static constexpr size_t place_in_half(size_t index) {
    constexpr size_t per_vector = half / 2;
    return index % per_vector / 8 * 16 + index / per_vector * 8 + index % 8;
  }

  static void split(const Words* vectors, Plane& low, Plane& high) {
    uint16_t values[count];
    for (size_t first = 0; first < count; first += half) {
      TENON_UNROLL for (size_t at = 0; at < half; at += 8) {
        std::memcpy(values + first + place_in_half(at), bytes_of(vectors) + 2 * (first + at), 16);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      low[i] = static_cast<uint8_t>(values[i]);
      high[i] = static_cast<uint8_t>(values[i] >> 8);
    }
  }

  /// Takes the eight commonest magnitudes, of zero and those near the largest, with both signs.
  void choose_table(const Plane& high) {
    Plane magnitudes;
    uint8_t largest = 0;
    for (size_t i = 0; i < count; ++i) {
      magnitudes[i] = high[i] & 0x7f;
      largest = std::max(largest, magnitudes[i]);
    }
    constexpr int tried = 13;
    std::array<uint32_t, tried> ranks;
    for (int i = 0; i < tried; ++i) {
      const auto magnitude = static_cast<uint8_t>(i == 0 ? 0 : std::max(+largest, tried) - (i - 1));
      ranks[i] = occurrences(magnitudes, magnitude) << 8 | magnitude;
    }
    std::ranges::sort(ranks, std::greater());
    for (int i = 0; i < 8; ++i) {
      table_[i] = static_cast<uint8_t>(ranks[i]);
      table_[8 + i] = table_[i] | 0x80;
    }
  }

  static uint32_t occurrences(const Plane& plane, uint8_t value) {
    Bytes found{};  // A plane has under 256 vectors.
    for (size_t at = 0; at < count; at += half) found -= load_bytes(&plane[at]) == value;
    const auto each = std::bit_cast<std::array<uint8_t, half>>(found);
    return std::accumulate(each.begin(), each.end(), 0U);
  }

  Plane indices_of(const Plane& high) const {
    Plane indices;
    for (size_t at = 0; at < count; at += half) {
      const Bytes bytes = load_bytes(&high[at]);
      Bytes found = Bytes{} + no_index;
      TENON_UNROLL for (uint8_t i = 0; i < 8; ++i) found = (bytes & 0x7f) == table_[i] ? i : found;
      found |= bytes >> 4 & 8;
      std::memcpy(&indices[at], &found, half);
    }
    return indices;
  }

  /// False if there are too many.
  bool list_escapes(const Plane& high, const Plane& indices) {
    size_t listed = 0;
    for (size_t at = 0; const void* found = std::memchr(indices.data() + at, no_index, count - at);
         ++at) {
      if (listed == max_escapes) return false;
      at = static_cast<const uint8_t*>(found) - indices.data();
      escapes_[listed++] = {static_cast<uint8_t>(at / (2 * half)),
                            static_cast<uint8_t>(at % (2 * half)), high[at]};
    }
    escapes_[listed].group = no_group;
    return true;
  }

  /// The nibbles at bit `shift` of a group's bytes.
  static Words join_nibbles(const Plane& plane, size_t group, int shift) {
    const auto nibbles = [&](size_t which) {
      return std::bit_cast<Words>(load_bytes(&plane[(2 * group + which) * half])) >> shift &
             low_nibbles;
    };
    return nibbles(0) | nibbles(1) << 4;
  }

  uint8_t table_[16];
  const Words* high_nibbles_;
  Escape escapes_[max_escapes + 1];  ///< In order, up to one with no group.
  Group groups_[groups];
};

}  // namespace tenon::cpu
