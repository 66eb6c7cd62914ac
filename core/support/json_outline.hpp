#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Deeper documents are refused, so code that walks or copies one may recurse.
inline constexpr size_t max_json_depth = 64;

struct JsonFault {
  size_t offset;
  std::string problem;  ///< To follow the document's name: "nests over 64 levels deep".
};

/// Finds what the JSON parser must not be given, in one quick pass over any text: nesting past the
/// limit, an object with over `max_keys`, or a NUL, which it would take for the end.
std::optional<JsonFault> check_json_outline(std::string_view text, size_t max_keys = SIZE_MAX);

struct JsonCounts {
  size_t containers = 0;  ///< Objects and arrays.
  size_t nodes = 0;       ///< All values, those included, and keys.
};

/// The size of the tree that a parser would build, in one quick pass over any text.
JsonCounts count_json_nodes(std::string_view text);

}  // namespace tenon
