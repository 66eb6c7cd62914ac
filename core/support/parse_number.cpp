#include "core/support/parse_number.hpp"

#include <cmath>

#include <fast_float/fast_float.h>

namespace tenon {

template <std::floating_point Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it.
  const auto [stop, error] = fast_float::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;

  // fast_float 3.9, which Debian 12 has, rounds a number out of range to 0 or infinity silently.
  const bool has_nonzero_digit = text.find_first_of("123456789") < text.find_first_of("eE");
  if (has_nonzero_digit && (number == 0 || std::isinf(number))) return std::nullopt;
  return number;
}

template std::optional<float> parse_number(std::string_view text);
template std::optional<double> parse_number(std::string_view text);

}  // namespace tenon
