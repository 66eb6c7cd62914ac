#pragma once

#include <string>
#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"

/// These functions take valid UTF-8.
namespace tenon::unicode {

/// The bytes of white space at either end of a text.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

/// Whether the character at that end is a letter, mark, digit or connector.
bool starts_with_word(std::string_view text);
bool ends_with_word(std::string_view text);

/// The bytes of the first extended grapheme cluster of a text that is not empty.
size_t grapheme_size(std::string_view text);

std::string normalize(std::string_view text, TokenizerSpec::UnicodeForm form);

/// Maps each character on its own, so a final sigma gets no special form.
std::string lowercase(std::string_view text);

}  // namespace tenon::unicode
