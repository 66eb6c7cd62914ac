#include "loaders/config/toml_file.hpp"

#include <algorithm>
#include <utility>

#include <toml++/toml.h>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

using Type = ConfigValue::Type;

/// toml++ recurses once for each part of a dotted key, so the size also bounds its stack.
constexpr size_t max_file_bytes = 32 << 10;
constexpr int max_depth = 16;

void read_node(const toml::node& node, const std::string& file, int depth, ConfigValue& value);

void read_table(const toml::table& table, const std::string& file, int depth, ConfigValue& value) {
  std::vector<std::pair<const toml::key*, const toml::node*>> members;
  for (const auto& [key, node] : table) members.emplace_back(&key, &node);
  std::ranges::sort(members, [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  for (const auto& [key, node] : members) {
    ConfigValue& child = value.children.emplace_back();
    child.name = key->str();
    child.key = value.key.empty() ? child.name : value.key + "." + child.name;
    read_node(*node, file, depth + 1, child);
  }
}

void read_node(const toml::node& node, const std::string& file, int depth, ConfigValue& value) {
  value.origin = depth == 0 ? file : fmt::format("{}:{}", file, node.source().begin.line);
  if (depth > max_depth) fail(ErrorKind::invalid_argument, "{}: nested too deeply", value.origin);
  if (const auto* table = node.as_table()) {
    value.type = Type::table;
    read_table(*table, file, depth, value);
  } else if (const auto* array = node.as_array()) {
    value.type = Type::array;
    for (const toml::node& item : *array) {
      read_node(item, file, depth + 1, value.children.emplace_back(ConfigValue{.key = value.key}));
    }
  } else if (const auto* string = node.as_string()) {
    value.type = Type::string;
    value.text = string->get();
  } else if (const auto* integer = node.as_integer()) {
    value.type = Type::integer;
    value.text = std::to_string(integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    value.type = Type::real;
    value.text = fmt::format("{:#}", real->get());
  } else if (const auto* boolean = node.as_boolean()) {
    value.type = Type::boolean;
    value.text = boolean->get() ? "true" : "false";
  } else {
    value.type = Type::date;
  }
}

void set_origin(ConfigValue& value, const std::string& origin) {
  value.origin = origin;
  for (ConfigValue& child : value.children) set_origin(child, origin);
}

}  // namespace

ConfigValue read_toml_file(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, max_file_bytes);
  ConfigValue root;
  try {
    read_node(toml::parse(text), path.string(), 0, root);
  } catch (const toml::parse_error& error) {
    fail(ErrorKind::invalid_argument, "{}:{}: not valid TOML: {}", path.string(),
         error.source().begin.line, error.description());
  }
  return root;
}

ConfigValue parse_toml_value(const ConfigValue& untyped) {
  if (untyped.text.size() > max_file_bytes) {
    fail(ErrorKind::invalid_argument, "{}: {} is longer than {} bytes", untyped.origin, untyped.key,
         max_file_bytes);
  }
  ConfigValue value{.key = untyped.key};
  try {
    const toml::table root = toml::parse("value = " + untyped.text);
    if (root.size() != 1) untyped.reject("a single TOML value");
    read_node(*root.get("value"), untyped.origin, 0, value);
  } catch (const toml::parse_error& error) {
    fail(ErrorKind::invalid_argument, "{}: {} is not valid TOML: {}", untyped.origin, untyped.key,
         error.description());
  }
  set_origin(value, untyped.origin);
  return value;
}

}  // namespace tenon
