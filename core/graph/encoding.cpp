#include "core/graph/encoding.hpp"

#include <algorithm>
#include <array>

#include <tenon/codec/table.hpp>

#include "core/support/text.hpp"

namespace tenon {
namespace {

template <class Integer>
void decode_integers(const std::byte* encoded, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i)
    out[i] = static_cast<float>(codec::read_number<Integer>(encoded + i * sizeof(Integer)));
}

}  // namespace

std::span<const Encoding> known_encodings() { return codec::encodings; }

const Encoding* find_encoding(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const Encoding& encoding : codec::encodings) {
    if (encoding.name == wanted) return &encoding;
  }
  return nullptr;
}

const Encoding* find_integer_encoding(std::string_view name) {
  static constexpr std::array integers{Encoding{"i32", 1, 4, decode_integers<int32_t>},
                                       Encoding{"i64", 1, 8, decode_integers<int64_t>}};
  const auto* found = std::ranges::find(integers, lower_case(name), &Encoding::name);
  return found == integers.end() ? nullptr : found;
}

const Encoding& f32_encoding() { return codec::encodings.front(); }

}  // namespace tenon
