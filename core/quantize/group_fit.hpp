// Fits `scale * level - minimum` to groups of weights, by weighted least squares. Each lane of a
// vector works on a group of its own, so nothing is ever added across lanes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include <tenon/abi/codebooks.h>

namespace tenon::quantize {

inline constexpr int lanes = 4;
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(lanes * sizeof(int32_t))));

inline Floats splat(float value) { return Floats{} + value; }

#ifdef __SSE__  // g++ would make four instructions of each.
inline Floats lesser(Floats a, Floats b) { return __builtin_ia32_minps(a, b); }
inline Floats greater(Floats a, Floats b) { return __builtin_ia32_maxps(a, b); }
#else
inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
inline Floats greater(Floats a, Floats b) { return a > b ? a : b; }
#endif

inline Floats magnitude(Floats a) { return greater(a, -a); }
inline Floats clamped(Floats a, float low, float high) {
  return lesser(greater(a, splat(low)), splat(high));
}
inline Floats quotient(Floats a, Floats b) { return magnitude(b) > 1e-30F ? a / b : Floats{}; }

/// Rounds to nearest by adding a number that leaves no fraction bits. For magnitudes below 2^22.
inline Floats rounded(Floats a) { return (a + 0x1.8p23F) - 0x1.8p23F; }

template <int Lowest, int Highest>
struct EvenLevels {
  static constexpr float lowest = Lowest, highest = Highest;

  static Floats nearest(Floats a) { return rounded(clamped(a, lowest, highest)); }
  static Integers code(Floats a) { return __builtin_convertvector(nearest(a), Integers) - Lowest; }
};

struct Iq4Levels {
  static constexpr float lowest = tenon_iq4_levels[0], highest = tenon_iq4_levels[15];

  static Floats nearest(Floats a) { return look_up<Floats>(levels, a); }
  static Integers code(Floats a) { return look_up<Integers>(codes, a); }

 private:
  /// The nearest code, by half steps from the lowest level: every decision boundary lies on one.
  static constexpr auto codes = [] {
    std::array<int32_t, static_cast<size_t>(2 * (highest - lowest)) + 1> table{};
    for (size_t step = 0, code = 0; step < table.size(); ++step) {
      const int twice = 2 * tenon_iq4_levels[0] + static_cast<int>(step);
      if (code < 15 && twice >= tenon_iq4_levels[code] + tenon_iq4_levels[code + 1]) ++code;
      table[step] = static_cast<int32_t>(code);
    }
    return table;
  }();
  static constexpr auto levels = [] {
    std::array<float, codes.size()> table{};
    for (size_t step = 0; step < table.size(); ++step) table[step] = tenon_iq4_levels[codes[step]];
    return table;
  }();

  template <class Vector, class Table>
  static Vector look_up(const Table& table, Floats a) {
    const auto step = __builtin_convertvector(2 * (clamped(a, lowest, highest) - lowest), Integers);
    return Vector{table[step[0]], table[step[1]], table[step[2]], table[step[3]]};
  }
};

struct ScaleAndMin {
  Floats scale{};
  Floats minimum{};
};

/// The importance-weighted sums for least squares: of 1, the values x, their levels l, and
/// products.
struct Moments {
  Floats one{}, x{}, xx{}, l{}, ll{}, lx{};

  Floats error_of(const ScaleAndMin& params) const {
    const auto [s, m] = params;
    return xx + s * (s * ll - 2 * (lx + m * l)) + m * (m * one + 2 * x);
  }
};

/// The candidate with the least squared error so far, in each lane.
struct BestFit {
  ScaleAndMin params;
  Floats error = splat(3e38F);

  void offer(const ScaleAndMin& other, Floats other_error) {
    const Integers wins = other_error < error;
    params = {wins ? other.scale : params.scale, wins ? other.minimum : params.minimum};
    error = wins ? other_error : error;
  }
};

enum class Minimum { none, positive, any };

template <int Size, class Levels, Minimum Kind>
class GroupFitter {
 public:
  GroupFitter() = default;

  /// `values` and their importance `weights` each point to `lanes` consecutive groups.
  GroupFitter(const float* values, const float* weights) {
    for (int i = 0; i < Size; ++i) {
      const Floats x = x_[i] =
          Floats{values[i], values[Size + i], values[2 * Size + i], values[3 * Size + i]};
      const Floats w = w_[i] =
          Floats{weights[i], weights[Size + i], weights[2 * Size + i], weights[3 * Size + i]};
      fixed_.one += w;
      fixed_.x += w * x;
      fixed_.xx += w * x * x;
    }
  }

  /// Rounds each value to its nearest level, and returns the moments of that assignment.
  Moments assign(const ScaleAndMin& params) const {
    const Floats inverse = quotient(splat(1), params.scale);
    Moments sums = fixed_;
    for (int i = 0; i < Size; ++i) {
      const Floats level = Levels::nearest(raised(i, params) * inverse);
      const Floats weighted = w_[i] * level;
      if constexpr (Kind != Minimum::none) sums.l += weighted;
      sums.ll += weighted * level;
      sums.lx += weighted * x_[i];
    }
    return sums;
  }

  void write_codes(const ScaleAndMin& params, uint8_t* codes) const {
    const Floats inverse = quotient(splat(1), params.scale);
    for (int i = 0; i < Size; ++i) {
      const Integers four = Levels::code(raised(i, params) * inverse);
      for (int lane = 0; lane < lanes; ++lane) codes[lane * Size + i] = four[lane];
    }
  }

  /// A multi-start search, since the error has many local minima. Each start maps the extreme
  /// values near the extreme levels, and is refined by least squares on the levels that it gives.
  ScaleAndMin fit() const {
    Floats low = x_[0];
    Floats high = x_[0];
    for (const Floats x : x_) {
      low = lesser(low, x);
      high = greater(high, x);
    }
    BestFit best;
    if constexpr (Kind == Minimum::none) {
      start_from_peak(-low > high ? low : high, best);
    } else {
      start_from_range(Kind == Minimum::positive ? lesser(low, Floats{}) : low, high, best);
    }
    try_from(best.params, best);
    return best.params;
  }

 private:
  Floats raised(int i, const ScaleAndMin& params) const {
    return Kind == Minimum::none ? x_[i] : x_[i] + params.minimum;
  }

  void start_from_peak(Floats peak, BestFit& best) const {
    constexpr bool is_even = !std::is_same_v<Levels, Iq4Levels>;
    constexpr float step = is_even ? 0.3F : 4;
    constexpr int low_steps = is_even ? 3 : 5;
    constexpr int high_steps = is_even ? 0 : 2;
    for (int i = -low_steps; i <= low_steps; ++i)
      try_from({peak / (Levels::lowest + step * i)}, best);
    for (int i = -high_steps; i <= high_steps; ++i)
      try_from({peak / (Levels::highest + step * i)}, best);
  }

  void start_from_range(Floats low, Floats high, BestFit& best) const {
    constexpr std::array overhangs{-0.45F, -0.15F, 0.15F, 0.45F};  // In levels, at each end.
    for (const float below : overhangs) {
      for (const float above : overhangs) {
        const Floats scale = (high - low) / (Levels::highest + below + above);
        try_from({scale, -low - below * scale}, best);
      }
    }
  }

  void try_from(const ScaleAndMin& start, BestFit& best) const {
    const Moments s = assign(start);
    ScaleAndMin params{quotient(s.lx, s.ll)};
    if constexpr (Kind != Minimum::none) {
      const Floats determinant = s.one * s.ll - s.l * s.l;
      const Floats scale = determinant > 1e-5F * s.one * s.ll
                               ? quotient(s.one * s.lx - s.l * s.x, determinant)
                               : start.scale;
      const Floats minimum = quotient(scale * s.l - s.x, s.one);
      const Integers is_allowed = minimum >= (Kind == Minimum::any ? -3e38F : 0.0F);
      params = {is_allowed ? scale : params.scale, is_allowed ? minimum : Floats{}};
    }
    best.offer(params, s.error_of(params));
  }

  std::array<Floats, Size> x_;
  std::array<Floats, Size> w_;
  Moments fixed_;
};

}  // namespace tenon::quantize
