#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace tenon {

/// The number that all of `text` spells, if `Number` holds it. As in std::from_chars, the locale
/// has no effect, and a blank, a plus sign or "0x" is refused. An integer may be given a base.
template <std::integral Number>
std::optional<Number> parse_number(std::string_view text, std::same_as<int> auto... base) {
  Number number{};
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it.
  const auto [stop, error] = std::from_chars(text.data(), end, number, base...);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

/// The same for a float or a double. Apple's libc++ has that std::from_chars only from macOS 26 on.
template <std::floating_point Number>
std::optional<Number> parse_number(std::string_view text);

}  // namespace tenon
