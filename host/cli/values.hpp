#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <tenon/tenon.h>

// The values of flags. Each parser takes the whole text or fails as `invalid_argument`, naming the
// flag. Numbers are decimal: "010" is ten, and "-1" never wraps around.

namespace tenon::cli {

uint64_t parse_integer(std::string_view flag, std::string_view text, uint64_t low, uint64_t high);

/// Finite. Its range is for the library to judge.
float parse_real(std::string_view flag, std::string_view text);

/// "1,2,3", or "[1, 2, 3]" as `tenon tokenize` prints it.
std::vector<tenon_token> parse_ids(std::string_view flag, std::string_view text);

/// "ID=BIAS", where the bias may be "-inf".
tenon_logit_bias parse_logit_bias(std::string_view flag, std::string_view text);

}  // namespace tenon::cli
