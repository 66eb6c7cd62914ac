#include "host/server/base/json_source.hpp"

namespace tenon::server {
namespace {

constexpr std::string_view spaces = " \t\r\n";

size_t end_of_value(std::string_view json, size_t at) {
  if (json[at] != '"' && json[at] != '{' && json[at] != '[')
    return json.find_first_of(",]} \t\r\n", at);
  for (size_t depth = 0;;) {
    const char c = json[at];
    at = c == '"' ? end_of_string(json, at) : at + 1;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (depth == 0) return at;
  }
}

}  // namespace

size_t end_of_string(std::string_view json, size_t at) {
  for (++at; at < json.size() && json[at] != '"';) at += json[at] == '\\' ? 2 : 1;
  return at + 1;
}

std::string_view value_at(std::string_view json, size_t at) {
  return json.substr(at, end_of_value(json, at) - at);
}

void for_each_child(
    std::string_view json,
    const std::function<void(std::string_view key, std::string_view value)>& visit) {
  size_t at = json.find_first_of("{[");
  const bool is_object = json[at++] == '{';
  const auto next = [&] {
    const size_t begin = json.find_first_not_of(",: \t\r\n", at);
    if (json[begin] == '}' || json[begin] == ']') return std::string_view();
    at = end_of_value(json, begin);
    return json.substr(begin, at - begin);
  };
  for (std::string_view first; !(first = next()).empty();) {
    is_object ? visit(first, next()) : visit("", first);
  }
}

std::string compact_json(std::string_view json,
                         const std::function<std::string(std::string_view)>& respell) {
  std::string text;
  for (size_t at = 0; at < json.size();) {
    const size_t end = json[at] == '"' ? end_of_string(json, at) : at + 1;
    if (json[at] == '"') {
      text += respell(json.substr(at, end - at));
    } else if (spaces.find(json[at]) == std::string_view::npos) {
      text += json[at];
    }
    at = end;
  }
  return text;
}

}  // namespace tenon::server
