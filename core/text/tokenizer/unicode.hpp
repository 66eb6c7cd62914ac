#pragma once

#include <string>
#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"

/// Apart from the first two, these functions take valid UTF-8.
namespace tenon::unicode {

/// Appends `bytes` with one U+FFFD for each maximal invalid part, as the Unicode standard advises.
/// Unless `at_end`, it leaves out a last character that more bytes could complete. Returns the
/// number of bytes that it took.
size_t append_repaired(std::string& out, std::string_view bytes, bool at_end = true);

bool is_valid(std::string_view bytes);

/// The length of the character that starts with `lead`.
inline size_t character_size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// The bytes of white space at either end of a text.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

/// Whether the character at that end is a letter, mark, digit or connector.
bool starts_with_word(std::string_view text);
bool ends_with_word(std::string_view text);

std::string normalize(std::string_view text, TokenizerSpec::UnicodeForm form);

/// Maps each character on its own, so a final sigma gets no special form.
std::string lowercase(std::string_view text);

}  // namespace tenon::unicode
