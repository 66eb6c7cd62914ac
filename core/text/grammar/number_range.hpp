// The bounds and the `multipleOf` of a schema's number, in exact decimals.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon::grammar {

/// One end of a range of numbers, exactly as it was written.
struct Bound {
  /// `text` has no exponent.
  Bound(std::string_view text, bool excluded);

  /// This times 10^exponent.
  Bound shifted(int exponent) const;

  bool is_zero() const { return whole == "0" && fraction.empty(); }

  /// By value alone.
  std::strong_ordering compare(const Bound& other) const;

  bool is_negative;
  std::string whole;     ///< "0", or digits that do not start with one.
  std::string fraction;  ///< It does not end in a zero.
  bool is_excluded;
};

struct NumberRange {
  static constexpr uint32_t max_divisor = 1000;
  static constexpr size_t max_scale = 18;

  /// Each keeps the tighter of this bound and the one that it has.
  void raise(const Bound& bound);
  void lower(const Bound& bound);

  /// False, with nothing changed, if that would pass `max_divisor` or `max_scale`.
  bool require_multiple_of(const Bound& factor);

  bool contains(const Bound& value) const;

  std::optional<Bound> low;
  std::optional<Bound> high;
  bool has_fractions = true;

  /// With a scale, each number is a multiple of divisor / 10^scale.
  uint32_t divisor = 1;
  std::optional<size_t> scale;
};

}  // namespace tenon::grammar
