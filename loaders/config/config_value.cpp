#include "loaders/config/config_value.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "loaders/config/nearest.hpp"

namespace tenon {
namespace {

using Type = ConfigValue::Type;

std::string describe(const ConfigValue& value) {
  switch (value.type) {
    case Type::untyped: return fmt::format("\"{}\"", value.text);
    case Type::string: return fmt::format("the string \"{}\"", value.text);
    case Type::date: return "a date or a time";
    case Type::array: return value.children.empty() ? "an empty list" : "a list";
    case Type::table: return "a table";
    default: return value.text;
  }
}

}  // namespace

std::optional<bool> ConfigValue::as_boolean() const {
  const bool on = text == "true" || text == "1";
  if (!may_be(Type::boolean) || !(on || text == "false" || text == "0")) return std::nullopt;
  return on;
}

std::optional<int64_t> ConfigValue::as_integer() const {
  return may_be(Type::integer) ? parse_number<int64_t>(trim(text)) : std::nullopt;
}

std::optional<double> ConfigValue::as_number() const {
  return may_be(Type::real) || type == Type::integer ? parse_number<double>(trim(text))
                                                     : std::nullopt;
}

uint64_t ConfigValue::bytes(uint64_t high) const {
  constexpr std::string_view prefixes = "KMGT";
  const std::string_view whole = trim(text);
  const size_t mark = std::min(whole.find_first_of(prefixes), whole.size());
  const std::string_view unit = whole.substr(mark);
  double value = parse_number<double>(trim(whole.substr(0, mark))).value_or(0);
  if (!unit.empty()) value = std::ldexp(value, 10 * static_cast<int>(prefixes.find(unit[0]) + 1));
  const bool known_unit = unit.size() <= 1 || unit.substr(1) == "iB";
  if (!known_unit || !(value >= 1 && value <= static_cast<double>(high))) {
    reject(fmt::format("a size from 1 byte to {}G, such as 4096, \"512M\" or \"1G\"", high >> 30));
  }
  return static_cast<uint64_t>(value);
}

const std::string& ConfigValue::scalar() const {
  if (type == Type::date || type == Type::array || type == Type::table) {
    reject("a string, a number or a boolean");
  }
  return text;
}

size_t ConfigValue::choice(std::span<const std::string_view> choices) const {
  if (!is_string()) reject(fmt::format("one of the strings {}", fmt::join(choices, ", ")));
  for (size_t index = 0; index < choices.size(); ++index) {
    if (lower_case(trim(text)) == choices[index]) return index;
  }
  fail(ErrorKind::invalid_argument, "{}: {} cannot be \"{}\"; the nearest choice is \"{}\" (of {})",
       origin, key, text, nearest(text, choices), fmt::join(choices, ", "));
}

std::vector<ConfigValue> ConfigValue::list(char separator) const {
  if (type == Type::array) return children;
  if (type != Type::untyped) reject("a list in square brackets");
  std::vector<ConfigValue> items;
  for (const std::string_view part : split(text, text.starts_with('\n') ? '\n' : separator)) {
    if (!part.empty()) items.push_back({.key = key, .origin = origin, .text = std::string(part)});
  }
  return items;
}

const std::vector<ConfigValue>& ConfigValue::members() const {
  if (type != Type::table) reject("a table");
  return children;
}

const ConfigValue& ConfigValue::member(std::string_view wanted) const {
  const auto found = std::ranges::find(members(), wanted, &ConfigValue::name);
  if (found == children.end()) {
    fail(ErrorKind::invalid_argument, "{}: {} lacks the key {}", origin,
         key.empty() ? "the file" : key, wanted);
  }
  return *found;
}

void ConfigValue::reject(std::string_view expected) const {
  fail(ErrorKind::invalid_argument, "{}: {} must be {}, not {}", origin, key, expected,
       describe(*this));
}

void ConfigValue::reject_key(std::span<const std::string_view> keys) const {
  fail(ErrorKind::invalid_argument, "{}: unknown key {}; the nearest valid key is {}", origin, key,
       nearest(key, keys));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

}  // namespace tenon
