#include "core/graph/encoding.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include <tenon/abi/encodings.h>

namespace tenon {
namespace {

constexpr std::array encodings{
    Encoding{"f32", TENON_ENCODING_F32, 1, 4},
    Encoding{"f16", TENON_ENCODING_F16, 1, 2},
    Encoding{"bf16", TENON_ENCODING_BF16, 1, 2},
    Encoding{"q4_0", TENON_ENCODING_Q4_0, 32, 18},
    Encoding{"q5_0", TENON_ENCODING_Q5_0, 32, 22},
    Encoding{"q8_0", TENON_ENCODING_Q8_0, 32, 34},
    Encoding{"q4_k", TENON_ENCODING_Q4_K, 256, 144},
    Encoding{"q5_k", TENON_ENCODING_Q5_K, 256, 176},
    Encoding{"q6_k", TENON_ENCODING_Q6_K, 256, 210},
};

}  // namespace

std::span<const Encoding> known_encodings() { return encodings; }

const Encoding* find_encoding(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  for (const Encoding& encoding : encodings) {
    if (std::ranges::equal(name, encoding.name, same_letter)) return &encoding;
  }
  return nullptr;
}

const Encoding& f32_encoding() { return encodings.front(); }

}  // namespace tenon
