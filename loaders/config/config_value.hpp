#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/tree_reader.hpp"

namespace tenon {

/// A value from a TOML file, a flag or a variable, which knows where it was written. Each accessor
/// fails as `invalid_argument`, with that place and the key, unless the value is what it asks for.
struct ConfigValue : TreeReader<ConfigValue> {
  enum class Type {
    untyped,  ///< From a flag or a variable: it is whatever its text can be read as.
    string,
    integer,
    real,
    boolean,
    date,
    array,
    table,
  };

  Type type = Type::untyped;
  std::string key;                    ///< From the root: "backends.prefer".
  std::string name;                   ///< In its table: "prefer".
  std::string origin;                 ///< "tenon.toml:3", "--threads"
  std::string text;                   ///< Of a scalar.
  std::vector<ConfigValue> children;  ///< Of an array or a table, in the order of the file.

  std::optional<bool> as_boolean() const;
  std::optional<int64_t> as_integer() const;
  std::optional<double> as_number() const;
  bool is_string() const { return may_be(Type::string); }
  const std::string& string_value() const { return text; }
  bool may_be(Type wanted) const { return type == wanted || type == Type::untyped; }

  /// A size above 0: a number of bytes, or text such as "512M" and "1.5GiB", in powers of 1,024.
  uint64_t bytes(uint64_t high) const;

  /// A string, a number or a boolean, as text.
  const std::string& scalar() const;

  /// The index of the choice that this string is, in any letter case.
  size_t choice(std::span<const std::string_view> choices) const;

  /// An array's items, or the non-empty parts of untyped text.
  std::vector<ConfigValue> list(char separator = ',') const;

  const std::vector<ConfigValue>& members() const;
  const ConfigValue& member(std::string_view wanted) const;

  /// "tenon.toml:3: threads must be `expected`, not the string "four""
  [[noreturn]] void reject(std::string_view expected) const;

  /// Says that there is no such key, and which of `keys` is nearest.
  [[noreturn]] void reject_key(std::span<const std::string_view> keys) const;
};

/// The parts between separators, without the blanks around them. Empty parts are kept.
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace tenon
