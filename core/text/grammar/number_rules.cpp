#include "core/text/grammar/number_rules.hpp"

#include <algorithm>
#include <cstdlib>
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
Rule longer_integers(Grammar& g, Counts more) {
  return g.unusual(g.sequence({g.range('1', '9'), digits(g, more)}));
}

/// The numbers without a sign between two bounds, digit by digit.
class Magnitudes {
 public:
  /// The range has a lower bound, which is not negative.
  Magnitudes(Grammar& grammar, const NumberRange& range)
      : g_(grammar),
        low_(*range.low),
        high_(range.high),
        divisor_(range.divisor),
        scale_(range.scale) {
    if (!range.has_fractions) return;
    fraction_digits_ = std::max(
        {most_fraction_digits, low_.fraction.size() + 1, high_ ? high_->fraction.size() + 1 : 0});
  }

  Rule all() {
    const size_t shortest = low_.whole.size();
    const size_t longest =
        std::min(high_ ? high_->whole.size() : SIZE_MAX, std::max(shortest + 1, most_whole_digits));
    std::vector<Rule> lengths;
    for (size_t length = shortest; length <= longest; ++length) {
      lengths.push_back(whole({length, length == shortest, high_ && length == high_->whole.size()},
                              length > 1 ? '1' : '0'));
    }
    if (divisor_ == 1 && (!high_ || high_->whole.size() > longest + 1)) {
      const auto most = static_cast<uint32_t>(high_ ? high_->whole.size() - 2 : greatest_exponent);
      lengths.push_back(longer_integers(g_, {static_cast<uint32_t>(longest), most}));
    }
    return g_.choice(std::move(lengths));
  }

 private:
  struct Place {
    size_t index;  ///< The digits of the whole part still to come, or those of the fraction so far.
    bool on_low;   ///< The digits so far are the bound's own.
    bool on_high;
    uint32_t remainder = 0;

    auto operator<=>(const Place&) const = default;
  };

  /// Any digit from `first` to `last`, and then what `rest` gives for it.
  Rule digit(char first, char last, const auto& rest) {
    std::map<Rule, ByteSet> by_rest;
    for (char value = first; value <= last; ++value) by_rest[rest(value)].set(value);
    by_rest.erase(Grammar::never);
    std::vector<Rule> options;
    options.reserve(by_rest.size());
    for (const auto& [rule, digits] : by_rest)
      options.push_back(g_.sequence({g_.bytes(digits), rule}));
    return g_.choice(std::move(options));
  }

  Rule whole(Place place, char least = '0') {
    const auto key = std::pair(place, least);
    if (const auto found = wholes_.find(key); found != wholes_.end()) return found->second;
    if (place.index == 0) return wholes_[key] = fraction(place);
    const auto of = [&](const Bound& bound) {
      return bound.whole[bound.whole.size() - place.index];
    };
    const char first = place.on_low ? of(low_) : least;
    const char last = place.on_high ? of(*high_) : '9';
    const Rule rule = digit(first, last, [&](char value) {
      return whole({place.index - 1, place.on_low && value == first, place.on_high && value == last,
                    (place.remainder * 10 + value - '0') % divisor_});
    });
    return wholes_[key] = rule;
  }

  Rule fraction(Place place) {
    const size_t index = place.index;
    const bool is_low = place.on_low && (index < low_.fraction.size() || low_.is_excluded);
    const bool is_high = place.on_high && index >= high_->fraction.size() && high_->is_excluded;
    place.on_low = is_low;
    const bool is_on_scale = scale_ && index >= *scale_;
    if (is_on_scale && place.remainder != 0) return Grammar::never;
    const Rule end = is_low || is_high || !is_multiple(place) ? Grammar::never : Grammar::nothing;
    if (index == fraction_digits_) return end;
    if (const auto found = fractions_.find(place); found != fractions_.end()) return found->second;
    const Rule point = g_.literal(index == 0 ? "." : "");
    const auto room = static_cast<uint32_t>(fraction_digits_ - index);
    if (is_on_scale || (!scale_ && !is_low && !place.on_high)) {
      // Further digits no longer matter: any will do, or beyond the scale only zeros.
      const Rule more = g_.repeat(g_.range('0', is_on_scale ? '0' : '9'), {1, room});
      return fractions_[place] = g_.sequence({end, g_.optional(g_.sequence({point, more}))});
    }

    const auto of = [&](const Bound& bound) {
      return index < bound.fraction.size() ? bound.fraction[index] : '0';
    };
    const char first = place.on_low ? of(low_) : '0';
    const char last = place.on_high ? of(*high_) : '9';
    const Rule more = digit(first, last, [&](char value) {
      return fraction({index + 1, place.on_low && value == first, place.on_high && value == last,
                       (place.remainder * 10 + value - '0') % divisor_});
    });
    return fractions_[place] = g_.choice({end, g_.sequence({point, more})});
  }

  /// Whether the number may end here, with zeros up to its scale.
  bool is_multiple(Place place) const {
    for (; place.index < scale_.value_or(0); ++place.index) {
      place.remainder = place.remainder * 10 % divisor_;
    }
    return place.remainder == 0;
  }

  Grammar& g_;
  Bound low_;
  std::optional<Bound> high_;
  uint32_t divisor_;
  std::optional<size_t> scale_;
  size_t fraction_digits_ = 0;
  std::map<std::pair<Place, char>, Rule> wholes_;
  std::map<Place, Rule> fractions_;
};

Rule magnitudes(Grammar& g, const NumberRange& range) {
  const bool is_empty = range.high && range.high->compare(*range.low) < 0;
  return is_empty ? Grammar::never : Magnitudes(g, range).all();
}

/// From "e" on, for the powers of ten from `first` to `last`.
Rule exponents(Grammar& g, int first, int last) {
  const auto between = [&](Rule sign, int low, int high) {
    if (low > high) return Grammar::never;
    const NumberRange range{Bound(std::to_string(low), false), Bound(std::to_string(high), false),
                            false};
    return g.sequence({sign, g.optional(g.literal("0")), magnitudes(g, range)});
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

Rule any_mantissa(Grammar& g, uint32_t places) {
  return g.sequence(
      {g.range('1', '9'), g.optional(g.sequence({g.literal("."), digits(g, {1, places})}))});
}

/// The positive numbers of the range as 1.5e-7: one digit before the point, and an exponent.
/// `places` bounds the digits behind the point.
Rule scientific(Grammar& g, const NumberRange& range, std::optional<size_t> places = {}) {
  if (!range.has_fractions || (range.high && (range.high->is_negative || range.high->is_zero()))) {
    return Grammar::never;
  }
  int first = range.low->is_zero() ? least_exponent : exponent_of(*range.low);
  int last = range.high ? exponent_of(*range.high) : greatest_exponent;
  const auto with_exponent = [&](int exponent) {
    if (exponent == 0) return Grammar::never;
    NumberRange mantissas{Bound("1", false), Bound("10", true), true, range.divisor, places};
    mantissas.raise(range.low->shifted(-exponent));
    if (range.high) mantissas.lower(range.high->shifted(-exponent));
    if (range.scale) mantissas.scale = *range.scale + exponent;
    return g.sequence({magnitudes(g, mantissas), exponents(g, exponent, exponent)});
  };
  std::vector<Rule> options;
  if (range.scale) {
    // Which mantissas are multiples depends on the exponent. Only small numbers need one.
    first = std::max(first, -static_cast<int>(*range.scale));
    for (; first <= std::min(last, -1); ++first) options.push_back(with_exponent(first));
    return g.choice(std::move(options));
  }
  if (!range.low->is_zero() && first <= last) options.push_back(with_exponent(first++));
  if (range.high && first <= last) options.push_back(with_exponent(last--));
  if (first <= last) {
    options.push_back(g.sequence(
        {any_mantissa(g, places.value_or(most_fraction_digits)), exponents(g, first, last)}));
  }
  return g.choice(std::move(options));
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
       g.choice({usual, longer_integers(g, {most_whole_digits, greatest_exponent})})});
}

std::optional<Bound> negated(std::optional<Bound> bound) {
  if (bound && !bound->is_zero()) bound->is_negative = !bound->is_negative;
  return bound;
}

NumberRange mirrored(NumberRange range) {
  range.low = negated(std::exchange(range.high, negated(range.low)));
  return range;
}

/// Those of the range that are above 0, or 0 itself unless that is excluded.
Rule from_zero(Grammar& g, NumberRange range, bool excludes_zero) {
  range.raise({"0", excludes_zero});
  if (!range.scale || !range.has_fractions)
    return g.choice({magnitudes(g, range), scientific(g, range)});
  // A number with a point is read as a double, which would round a longer one off its multiple.
  NumberRange exact = range;
  exact.lower(Bound("1", true).shifted(digits_of_double - static_cast<int>(*range.scale)));
  range.has_fractions = false;
  return g.choice({magnitudes(g, exact), scientific(g, exact), magnitudes(g, range)});
}

}  // namespace

Bound::Bound(std::string_view text, bool excluded)
    : is_negative(text.starts_with('-') && text.find_first_of("123456789") != text.npos),
      is_excluded(excluded) {
  if (text.starts_with('-')) text.remove_prefix(1);
  whole = text.substr(0, text.find('.'));
  fraction = text.substr(std::min(whole.size() + 1, text.size()));
  fraction.erase(fraction.find_last_not_of('0') + 1);
}

Bound Bound::shifted(int exponent) const {
  const std::string zeros(std::abs(exponent), '0');
  std::string text = zeros + whole + fraction + zeros;
  const size_t point = zeros.size() + whole.size() + exponent;
  text.insert(point, ".").erase(0, std::min(text.find_first_not_of('0'), point - 1));
  return {(is_negative ? "-" : "") + text, is_excluded};
}

std::strong_ordering Bound::compare(const Bound& other) const {
  if (is_negative != other.is_negative) return other.is_negative <=> is_negative;
  const auto magnitude = [](const Bound& bound) {
    return std::tuple(bound.whole.size(), bound.whole, bound.fraction);
  };
  return is_negative ? magnitude(other) <=> magnitude(*this)
                     : magnitude(*this) <=> magnitude(other);
}

void NumberRange::raise(const Bound& bound) {
  if (!low || bound.compare(*low) > 0 || (bound.compare(*low) == 0 && bound.is_excluded))
    low = bound;
}

void NumberRange::lower(const Bound& bound) {
  if (!high || bound.compare(*high) < 0 || (bound.compare(*high) == 0 && bound.is_excluded)) {
    high = bound;
  }
}

bool NumberRange::require_multiple_of(const Bound& factor) {
  const size_t common = std::max(scale.value_or(0), factor.fraction.size());
  if (factor.is_negative || factor.is_zero() || common > max_scale) return false;
  const Bound earlier = Bound(std::to_string(divisor), false).shifted(scale ? common - *scale : 0);
  uint64_t multiple = 1;
  for (const Bound& one : {earlier, factor.shifted(static_cast<int>(common))}) {
    if (one.whole.size() > std::to_string(max_divisor).size()) return false;
    multiple = std::lcm(multiple, std::stoull(one.whole));
  }
  if (multiple > max_divisor) return false;
  divisor = multiple;
  scale = common;
  return true;
}

bool NumberRange::contains(const Bound& value) const {
  const Bound scaled = value.shifted(static_cast<int>(scale.value_or(0)));
  uint32_t remainder = 0;
  for (const char digit : scaled.whole) remainder = (remainder * 10 + digit - '0') % divisor;
  return remainder == 0 && (!scale || scaled.fraction.empty()) &&
         (has_fractions || value.fraction.empty()) &&
         (!low || (low->is_excluded ? value.compare(*low) > 0 : value.compare(*low) >= 0)) &&
         (!high || (high->is_excluded ? value.compare(*high) < 0 : value.compare(*high) <= 0));
}

Rule number_rule(Grammar& grammar, const NumberRange& range) {
  if (!range.low && !range.high && !range.scale) {
    return any_number(grammar, range.has_fractions);
  }
  return grammar.choice(
      {from_zero(grammar, range, false),
       grammar.sequence({grammar.literal("-"), from_zero(grammar, mirrored(range), true)})});
}

Rule large_floats(Grammar& grammar, NumberRange range) {
  if (range.divisor != 1 || (range.has_fractions && !range.scale)) return Grammar::never;
  range.has_fractions = true;
  range.scale.reset();
  const auto positive = [&](NumberRange part) {
    part.raise(Bound("1", false).shifted(first_large_exponent));
    if (part.high && part.high->compare(*part.low) < 0) return Grammar::never;
    return scientific(grammar, part, first_large_exponent);
  };
  const Rule negative = positive(mirrored(range));
  return grammar.choice({positive(range), grammar.sequence({grammar.literal("-"), negative})});
}

}  // namespace tenon::grammar
