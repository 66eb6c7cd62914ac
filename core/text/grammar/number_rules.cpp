#include "core/text/grammar/number_rules.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace tenon::grammar {
namespace {

constexpr size_t most_whole_digits = 19;
constexpr size_t most_fraction_digits = 20;  ///< Python prints up to 0.0001 without an exponent.
constexpr int digits_of_double = 15;
constexpr int first_large_exponent = 16;
constexpr int least_exponent = -323;
constexpr int greatest_exponent = 307;

Rule digits(Grammar& g, Counts counts) { return g.repeat(g.range('0', '9'), counts); }

/// `more` counts the digits after the first.
Rule integers(Grammar& g, Counts more) { return g.sequence({g.range('1', '9'), digits(g, more)}); }

/// 10^power, modulo `divisor`.
uint32_t power_of_ten(size_t power, uint32_t divisor) {
  uint32_t remainder = 1 % divisor;
  while (power-- > 0) remainder = remainder * 10 % divisor;
  return remainder;
}

/// A state of the automaton that reads a number's digits.
struct Place {
  size_t index;  ///< The digits of the whole part still to come, or those of the fraction so far.
  bool on_low;   ///< The digits so far are the bound's own.
  bool on_high;
  uint32_t remainder = 0;  ///< Of the number that they make with zeros up to its scale.

  auto operator<=>(const Place&) const = default;
};

struct KnownPlaces {
  std::map<Place, Rule> wholes;
  std::map<Place, Rule> fractions;
};

/// What the parts of one range's rule share, since a divisor takes rules for each remainder.
class DigitRules {
 public:
  explicit DigitRules(Grammar& grammar) : g_(grammar) {}

  Grammar& grammar() const { return g_; }

  /// Any digit from `first` to `last`, and then what `rest` gives for it.
  Rule digit(char first, char last, const auto& rest) {
    std::map<Rule, uint16_t> by_rest;
    for (char value = first; value <= last; ++value) by_rest[rest(value)] |= 1 << (value - '0');
    by_rest.erase(Grammar::never);
    std::vector<Rule> options;
    options.reserve(by_rest.size());
    for (const auto& [rule, values] : by_rest) {
      const auto [set, is_new] = sets_.try_emplace(values);
      if (is_new) set->second = g_.bytes(ByteSet(values) << '0');
      options.push_back(g_.sequence({set->second, rule}));
    }
    return g_.choice(std::move(options));
  }

  /// The places that have left their bounds behind.
  KnownPlaces& free_places(const NumberRange& range, size_t fraction_digits) {
    return free_[{range.divisor, range.scale, fraction_digits}];
  }

 private:
  Grammar& g_;
  std::map<uint16_t, Rule> sets_;
  std::map<std::tuple<uint32_t, std::optional<size_t>, size_t>, KnownPlaces> free_;
};

size_t fraction_digits_of(const NumberRange& range) {
  if (!range.has_fractions) return 0;
  return std::max({most_fraction_digits, range.low->fraction.size() + 1,
                   range.high ? range.high->fraction.size() + 1 : 0});
}

/// The numbers without a sign between two bounds, digit by digit.
class Magnitudes {
 public:
  /// The range has a lower bound, which is not negative.
  Magnitudes(DigitRules& digits, const NumberRange& range)
      : digits_(digits),
        g_(digits.grammar()),
        low_(*range.low),
        high_(range.high),
        divisor_(range.divisor),
        scale_(range.scale),
        fraction_digits_(fraction_digits_of(range)),
        free_(digits.free_places(range, fraction_digits_)) {}

  Rule all() {
    const size_t shortest = low_.whole.size();
    const size_t longest =
        std::min(high_ ? high_->whole.size() : SIZE_MAX, std::max(shortest + 1, most_whole_digits));
    return g_.choice({of_lengths(shortest, longest), g_.unusual(longer_than(longest))});
  }

 private:
  Rule of_lengths(size_t shortest, size_t longest) {
    std::vector<Rule> lengths;
    for (size_t length = shortest; length <= longest; ++length) {
      const Place start{length, length == low_.whole.size(),
                        high_ && length == high_->whole.size()};
      lengths.push_back(whole_digit(start, length > 1 ? '1' : '0'));
    }
    return g_.choice(std::move(lengths));
  }

  Rule longer_than(size_t length) {
    if (high_) return of_lengths(length + 1, high_->whole.size());
    if (divisor_ == 1) return integers(g_, {static_cast<uint32_t>(length), greatest_exponent});
    return multiples_above_low();
  }

  /// Those with more digits than the lower bound, however many. Here a state is the remainder of
  /// the digits so far.
  Rule multiples_above_low() {
    const auto before = [&](const std::vector<Rule>& next, uint32_t remainder, char least) {
      return digits_.digit(
          least, '9', [&](char value) { return next[(remainder * 10 + value - '0') % divisor_]; });
    };
    std::vector<Rule> states(divisor_);
    std::ranges::generate(states, [&] { return g_.declare(); });
    const uint32_t unit = power_of_ten(scale_.value_or(0), divisor_);
    for (uint32_t remainder = 0; remainder < divisor_; ++remainder) {
      const Rule more = before(states, remainder, '0');
      g_.define(states[remainder], remainder * unit % divisor_ == 0 ? g_.optional(more) : more);
    }
    for (size_t read = low_.whole.size(); read > 0; --read) {
      std::vector<Rule> earlier(read < 3 ? std::min(divisor_, power_of_ten(read, 1000)) : divisor_);
      for (uint32_t remainder = 0; remainder < earlier.size(); ++remainder)
        earlier[remainder] = before(states, remainder, '0');
      states = std::move(earlier);
    }
    return before(states, 0, '1');
  }

  KnownPlaces& known(const Place& place) {
    return place.on_low || place.on_high ? bounded_ : free_;
  }

  /// With one more digit, which stands `power` places before the last of the scale.
  uint32_t remainder_after(const Place& place, char value, size_t power) const {
    return divisor_ == 1
               ? 0
               : (place.remainder + (value - '0') * power_of_ten(power, divisor_)) % divisor_;
  }

  Rule whole(const Place& place) {
    if (place.index == 0) return fraction(place);
    std::map<Place, Rule>& wholes = known(place).wholes;
    if (const auto found = wholes.find(place); found != wholes.end()) return found->second;
    const Rule rule = whole_digit(place, '0');
    return wholes[place] = rule;
  }

  Rule whole_digit(const Place& place, char least) {
    const auto of = [&](const Bound& bound) {
      return bound.whole[bound.whole.size() - place.index];
    };
    const char first = place.on_low ? of(low_) : least;
    const char last = place.on_high ? of(*high_) : '9';
    return digits_.digit(first, last, [&](char value) {
      return whole({place.index - 1, place.on_low && value == first, place.on_high && value == last,
                    remainder_after(place, value, place.index - 1 + scale_.value_or(0))});
    });
  }

  Rule fraction(Place place) {
    const size_t index = place.index;
    const bool is_low = place.on_low && (index < low_.fraction.size() || low_.is_excluded);
    const bool is_high = place.on_high && index >= high_->fraction.size() && high_->is_excluded;
    place.on_low = is_low;
    const bool is_on_scale = scale_ && index >= *scale_;
    if (is_on_scale && place.remainder != 0) return Grammar::never;
    const Rule end = is_low || is_high || place.remainder != 0 ? Grammar::never : Grammar::nothing;
    if (index == fraction_digits_) return end;
    std::map<Place, Rule>& fractions = known(place).fractions;
    if (const auto found = fractions.find(place); found != fractions.end()) return found->second;
    const Rule point = g_.literal(index == 0 ? "." : "");
    const auto room = static_cast<uint32_t>(fraction_digits_ - index);
    if (is_on_scale || (!scale_ && !is_low && !place.on_high)) {
      // Further digits no longer matter: any will do, or beyond the scale only zeros.
      const Rule more = g_.repeat(g_.range('0', is_on_scale ? '0' : '9'), {1, room});
      return fractions[place] = g_.sequence({end, g_.optional(g_.sequence({point, more}))});
    }

    const auto of = [&](const Bound& bound) {
      return index < bound.fraction.size() ? bound.fraction[index] : '0';
    };
    const char first = place.on_low ? of(low_) : '0';
    const char last = place.on_high ? of(*high_) : '9';
    const Rule more = digits_.digit(first, last, [&](char value) {
      return fraction({index + 1, place.on_low && value == first, place.on_high && value == last,
                       scale_ ? remainder_after(place, value, *scale_ - index - 1) : 0});
    });
    return fractions[place] = g_.choice({end, g_.sequence({point, more})});
  }

  DigitRules& digits_;
  Grammar& g_;
  Bound low_;
  std::optional<Bound> high_;
  uint32_t divisor_;
  std::optional<size_t> scale_;
  size_t fraction_digits_;
  KnownPlaces& free_;
  KnownPlaces bounded_;
};

Rule magnitudes(DigitRules& d, const NumberRange& range) {
  const bool is_empty = range.high && range.high->compare(*range.low) < 0;
  return is_empty ? Grammar::never : Magnitudes(d, range).all();
}

/// From "e" on, for the powers of ten from `first` to `last`.
Rule exponents(DigitRules& d, int first, int last) {
  Grammar& g = d.grammar();
  const auto between = [&](Rule sign, int low, int high) {
    if (low > high) return Grammar::never;
    const NumberRange range{Bound(std::to_string(low), false), Bound(std::to_string(high), false),
                            false};
    return g.sequence({sign, g.optional(g.literal("0")), magnitudes(d, range)});
  };
  return g.sequence({g.bytes(byte_set("eE")),
                     g.choice({between(g.literal("-"), std::max(-last, 1), -first),
                               between(g.optional(g.literal("+")), std::max(first, 1), last)})});
}

/// The power of ten of a positive number's first digit.
int exponent_of(const Bound& bound) {
  return bound.whole != "0" ? static_cast<int>(bound.whole.size()) - 1
                            : -1 - static_cast<int>(bound.fraction.find_first_not_of('0'));
}

/// The numbers of the range that have this exponent, from 1.5e-7 to 9.9e-7, as multiples of
/// `divisor` / 10^`scale` of their own.
Rule with_exponent(DigitRules& d, const NumberRange& range, int exponent, uint32_t divisor,
                   std::optional<size_t> scale) {
  if (exponent == 0) return Grammar::never;
  NumberRange mantissas{Bound("1", false), Bound("10", true), true, divisor, scale};
  mantissas.raise(range.low->shifted(-exponent));
  if (range.high) mantissas.lower(range.high->shifted(-exponent));
  return d.grammar().sequence({magnitudes(d, mantissas), exponents(d, exponent, exponent)});
}

/// The numbers with exponents from `first` to `last`, whatever the bounds.
Rule with_exponents(DigitRules& d, int first, int last, uint32_t divisor,
                    std::optional<size_t> scale) {
  if (first > last) return Grammar::never;
  const NumberRange mantissas{Bound("1", false), Bound("10", true), true, divisor, scale};
  return d.grammar().sequence({magnitudes(d, mantissas), exponents(d, first, last)});
}

/// The positive numbers of the range as 1.5e-7: one digit before the point, and an exponent.
Rule scientific(DigitRules& d, const NumberRange& range) {
  if (!range.has_fractions || (range.high && (range.high->is_negative || range.high->is_zero()))) {
    return Grammar::never;
  }
  int first = range.low->is_zero() ? least_exponent : exponent_of(*range.low);
  int last = range.high ? exponent_of(*range.high) : greatest_exponent;
  std::vector<Rule> options;
  if (range.scale) {
    // Which mantissas are multiples depends on the exponent. Only small numbers need one.
    first = std::max(first, -static_cast<int>(*range.scale));
    for (; first <= std::min(last, -1); ++first)
      options.push_back(with_exponent(d, range, first, range.divisor, *range.scale + first));
    return d.grammar().choice(std::move(options));
  }
  if (!range.low->is_zero() && first <= last)
    options.push_back(with_exponent(d, range, first++, 1, {}));
  if (range.high && first <= last) options.push_back(with_exponent(d, range, last--, 1, {}));
  options.push_back(with_exponents(d, first, last, 1, {}));
  return d.grammar().choice(std::move(options));
}

/// The numbers of the range from 1e+16 on, which Python writes with an exponent and JSON Schema
/// counts as integers. A mantissa has the 17 digits of a double.
Rule large_floats(DigitRules& d, NumberRange range) {
  range.raise(Bound("1", false).shifted(first_large_exponent));
  if (range.high && range.high->compare(*range.low) < 0) return Grammar::never;
  // The exponent supplies the divisor's twos and fives, and the mantissa must have what is left.
  const auto divisor_at = [&](int exponent) {
    const size_t zeros = exponent - first_large_exponent + range.scale.value_or(0);
    return range.divisor / std::gcd(range.divisor, power_of_ten(zeros, range.divisor));
  };
  const auto one = [&](int exponent) {
    return with_exponent(d, range, exponent, divisor_at(exponent), first_large_exponent);
  };
  int first = exponent_of(*range.low);
  int last = range.high ? exponent_of(*range.high) : greatest_exponent;
  const uint32_t least_divisor = divisor_at(greatest_exponent);
  std::vector<Rule> options{one(first++)};
  while (first <= last && divisor_at(first) != least_divisor) options.push_back(one(first++));
  if (range.high && first <= last) options.push_back(one(last--));
  options.push_back(with_exponents(d, first, last, least_divisor, first_large_exponent));
  return d.grammar().choice(std::move(options));
}

Rule any_number(Grammar& g, bool has_fractions) {
  const Rule whole = g.choice(
      {g.literal("0"), g.sequence({g.range('1', '9'), digits(g, {0, most_whole_digits - 1})})});
  Rule usual = whole;
  if (has_fractions) {
    const Rule fraction = g.sequence({g.literal("."), digits(g, {1, most_fraction_digits})});
    const Rule e = g.sequence({g.bytes(byte_set("eE")), g.optional(g.bytes(byte_set("+-")))});
    const Rule hundreds = g.choice({g.sequence({g.range('1', '2'), digits(g, {2, 2})}),
                                    g.sequence({g.literal("30"), g.range('0', '7')})});
    usual = g.choice(
        {g.sequence({whole, g.optional(fraction), g.optional(g.sequence({e, digits(g, {1, 2})}))}),
         g.sequence({g.range('1', '9'), g.optional(fraction), e, hundreds})});
  }
  return g.sequence(
      {g.optional(g.literal("-")),
       g.choice({usual, g.unusual(integers(g, {most_whole_digits, greatest_exponent}))})});
}

std::optional<Bound> negated(std::optional<Bound> bound) {
  if (bound && !bound->is_zero()) bound->is_negative = !bound->is_negative;
  return bound;
}

NumberRange mirrored(NumberRange range) {
  range.low = negated(std::exchange(range.high, negated(range.low)));
  return range;
}

/// What `positive` gives for the numbers of the range from 0 on, and for those below 0 behind a
/// sign.
Rule with_signs(Grammar& g, const NumberRange& range, const auto& positive) {
  NumberRange above = range;
  above.raise({"0", false});
  NumberRange below = mirrored(range);
  below.raise({"0", true});
  return g.choice({positive(above), g.sequence({g.literal("-"), positive(below)})});
}

Rule usual_numbers(DigitRules& d, NumberRange range) {
  if (!range.scale || !range.has_fractions)
    return d.grammar().choice({magnitudes(d, range), scientific(d, range)});
  // A number with a point is read as a double, which would round a longer one off its multiple.
  NumberRange exact = range;
  exact.lower(Bound("1", true).shifted(digits_of_double - static_cast<int>(*range.scale)));
  range.has_fractions = false;
  return d.grammar().choice({magnitudes(d, exact), scientific(d, exact), magnitudes(d, range)});
}

/// The doubles, as Python writes them, that the usual integers or multiples leave out.
Rule long_doubles(DigitRules& d, const NumberRange& range) {
  if (!range.has_fractions) return large_floats(d, range);
  if (!range.scale) return Grammar::never;
  NumberRange with_point = range;
  with_point.lower(Bound("1", true).shifted(first_large_exponent));
  return d.grammar().choice({magnitudes(d, with_point), large_floats(d, range)});
}

}  // namespace

Rule number_rule(Grammar& grammar, const NumberRange& range, bool takes_any_double) {
  DigitRules d(grammar);
  const Rule usual =
      range.low || range.high || range.scale
          ? with_signs(grammar, range, [&](const auto& part) { return usual_numbers(d, part); })
          : any_number(grammar, range.has_fractions);
  if (!takes_any_double) return usual;
  const Rule point = range.has_fractions ? Grammar::nothing
                                         : grammar.optional(grammar.unusual(grammar.literal(".0")));
  const Rule rest =
      with_signs(grammar, range, [&](const auto& part) { return long_doubles(d, part); });
  return grammar.choice({grammar.sequence({usual, point}), grammar.unusual(rest)});
}

}  // namespace tenon::grammar
