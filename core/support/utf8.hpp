#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tenon::utf8 {

/// Appends `bytes` with one U+FFFD for each maximal invalid part, as the Unicode standard advises.
/// Unless `at_end`, it leaves out a last character that more bytes could complete. Returns the
/// number of bytes that it took.
size_t append_repaired(std::string& out, std::string_view bytes, bool at_end = true);

/// The length of the longest start that is valid.
size_t valid_prefix(std::string_view bytes);

inline bool is_valid(std::string_view bytes) { return valid_prefix(bytes) == bytes.size(); }

/// The length of the character that starts with `lead`.
inline size_t character_size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

inline size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

inline std::string_view first_characters(std::string_view text, size_t count) {
  const auto* end =
      std::ranges::find_if(text, [&](char byte) { return !is_continuation(byte) && count-- == 0; });
  return {text.begin(), end};
}

}  // namespace tenon::utf8
