#include "host/server/decisions/tool_candidate.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "core/support/text.hpp"
#include "core/support/utf8.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/base/json.hpp"
#include "host/server/models/question.hpp"

namespace tenon::server::systemone {
namespace {

constexpr size_t default_characters = 24;

std::string python_literal(const std::string& text) {
  const char mark = contains(text, "'") && !contains(text, "\"") ? '"' : '\'';
  std::string literal(1, mark);
  for (const char c : text) {
    if (const size_t at = std::string_view("\t\n\r").find(c); at != std::string_view::npos) {
      literal += {'\\', "tnr"[at]};
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      literal += fmt::format("\\x{:02x}", c);
    } else {
      if (c == mark || c == '\\') literal += '\\';
      literal += c;
    }
  }
  return literal + mark;
}

/// As Python prints it, since that is how the training data was written.
std::string python_text(const Field& value, bool is_nested = false) {
  if (!value) return "None";
  if (value.is_string()) return is_nested ? python_literal(value.string()) : value.string();
  std::vector<std::string> items;
  if (value.is_array()) {
    for (size_t i = 0; i < value.size(); ++i) items.push_back(python_text(value.item(i), true));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (value.is_object()) {
    for (const std::string& key : value.keys_in_order()) {
      items.push_back(python_literal(key) + ": " + python_text(value.member(key), true));
    }
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
  if (!value.is_number()) return value.boolean() ? "True" : "False";
  std::string number = value.compact();
  if (number.find_first_of(".eE") == std::string::npos) return number;
  number = fmt::to_string(std::strtod(number.c_str(), nullptr));
  return number.find_first_of(".e") == std::string::npos ? number + ".0" : number;
}

std::string one_line(const Field& value) { return tidied(python_text(value), true); }

bool has_key(const Field& object, std::string_view key) {
  return std::ranges::binary_search(object.keys(), key);
}

/// `schema` is a JSON Schema of an object, or just its properties.
std::vector<std::string> describe_parameters(const Field& schema) {
  if (!schema.is_object()) return {};
  std::set<std::string> required;
  const Field list = schema.member("required");
  for (size_t i = 0; list.is_array() && i < list.size(); ++i) {
    if (const Field name = list.item(i); name.is_string()) required.insert(name.string());
  }
  const Field nested = schema.member("properties");
  const Field& properties = nested.is_object() ? nested : schema;
  std::vector<std::string> parameters;
  for (const std::string& name : properties.keys_in_order()) {
    const Field parameter = properties.member(name);
    if (!parameter.is_object()) {
      const bool is_keyword = name == "type" || name == "required" || name == "properties";
      if (!is_keyword) parameters.push_back(name);
      continue;
    }
    std::string& text = parameters.emplace_back(required.contains(name) ? name + '*' : name);
    if (const Field value = parameter.member("default"); value && !value.equals(R"("")")) {
      text += '=' + std::string(utf8::first_characters(one_line(value), default_characters));
    }
  }
  return parameters;
}

}  // namespace

std::optional<std::string> describe_tool(const std::string& definition) {
  std::optional<JsonBody> json;
  try {
    check_body_outline(definition);
    json.emplace(definition);
  } catch (const ApiError&) {
    return std::nullopt;
  }
  const Field tool = json->root();
  if (!has_key(tool, "name")) return std::nullopt;
  std::string line = one_line(tool.member("name"));
  const std::string summary =
      has_key(tool, "description") ? one_line(tool.member("description")) : "";
  if (!summary.empty()) line += " \u2014 " + summary;
  const std::vector<std::string> parameters = describe_parameters(tool.member("parameters"));
  if (!parameters.empty()) line += fmt::format(" | params: {}", fmt::join(parameters, ", "));
  return line;
}

}  // namespace tenon::server::systemone
