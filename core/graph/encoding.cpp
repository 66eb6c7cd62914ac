#include "core/graph/encoding.hpp"

#include <tenon/codec/table.hpp>

#include "core/support/text.hpp"

namespace tenon {

std::span<const Encoding> known_encodings() { return codec::encodings; }

const Encoding* find_encoding(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const Encoding& encoding : codec::encodings) {
    if (encoding.name == wanted) return &encoding;
  }
  return nullptr;
}

const Encoding& f32_encoding() { return codec::encodings.front(); }

}  // namespace tenon
