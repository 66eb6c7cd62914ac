#include "core/text/grammar/number_range.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

namespace tenon::grammar {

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

}  // namespace tenon::grammar
