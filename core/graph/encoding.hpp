#pragma once

#include <span>
#include <string_view>

#include <tenon/codec/encoding.hpp>

namespace tenon {

using codec::Encoding;

/// Every encoding that the ABI defines. The entries live as long as the program.
std::span<const Encoding> known_encodings();

/// The encoding of that name, in any letter case, or null.
const Encoding* find_encoding(std::string_view name);

/// The same for "i32" and "i64", which hold tables of indexes. No backend gets those.
const Encoding* find_integer_encoding(std::string_view name);

const Encoding& f32_encoding();

}  // namespace tenon
