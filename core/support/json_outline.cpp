#include "core/support/json_outline.hpp"

#include <array>

#include <fmt/core.h>

namespace tenon {

std::optional<JsonFault> check_json_outline(std::string_view text, size_t max_keys) {
  std::array<size_t, max_json_depth + 1> keys{};
  size_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
    } else if (byte == '{' || byte == '[') {
      if (depth == max_json_depth) return {{at, fmt::format("nests over {} levels deep", depth)}};
      keys[++depth] = 0;
    } else if ((byte == '}' || byte == ']') && depth > 0) {
      --depth;
    } else if (byte == ':' && ++keys[depth] > max_keys) {
      return {{at, fmt::format("has an object of over {} keys", max_keys)}};
    } else if (byte == '\0') {
      return {{at, "holds a NUL byte"}};
    }
  }
  return std::nullopt;
}

JsonCounts count_json_nodes(std::string_view text) {
  JsonCounts counts;
  bool in_string = false;
  bool expects_node = true;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
      in_string = byte != '"';
    } else if (byte == ',' || byte == ':') {
      expects_node = true;
    } else if (static_cast<unsigned char>(byte) > ' ') {
      const bool opens = byte == '{' || byte == '[';
      counts.containers += opens ? 1 : 0;
      counts.nodes += expects_node && byte != '}' && byte != ']' ? 1 : 0;
      expects_node = opens;
      in_string = byte == '"';
    }
  }
  return counts;
}

}  // namespace tenon
