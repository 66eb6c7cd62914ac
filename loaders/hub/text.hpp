#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tenon::hub {

/// ASCII only, whatever the locale.
inline std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return result;
}

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Whether `text` is a hash of that many hexadecimal digits, and so safe as a file name.
inline bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

inline std::string trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t start = text.find_first_not_of(space);
  if (start == text.npos) return {};
  return std::string(text.substr(start, text.find_last_not_of(space) + 1 - start));
}

/// A server's words, made short and safe to show on a terminal.
inline std::string printable(std::string_view text) {
  std::string result = trimmed(text.substr(0, 300));
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

}  // namespace tenon::hub
