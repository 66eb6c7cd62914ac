#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include <fmt/core.h>

namespace tenon {

/// Checked reading of one node of a tree: the type and range checks, and the words for what was
/// expected, for every source of settings. `Node` derives from it, and adapts its source with:
///
///   as_boolean(), as_integer(), as_number()   an optional bool, int64_t or double
///   is_string(), string_value()
///   reject(expected)                          throws the source's own error, naming the node
///
/// The adapters are JsonField (a parsed JSON file or GGUF metadata), ConfigValue (TOML, flags and
/// variables) and server::Field (a request, read on demand).
template <class Node>
class TreeReader {  // NOLINT(bugprone-crtp-constructor-accessibility): a Node may be an aggregate.
 public:
  bool boolean() const {
    const std::optional<bool> value = node().as_boolean();
    if (!value) node().reject("true or false");
    return *value;
  }

  int64_t integer(int64_t low, int64_t high) const {
    const std::optional<int64_t> value = node().as_integer();
    if (value && *value >= low && *value <= high) return *value;
    node().reject(high == INT64_MAX ? fmt::format("an integer of {} or more", low)
                                    : fmt::format("an integer from {} to {}", low, high));
  }

  /// NaN is in no range.
  double number(double low, double high) const {
    const std::optional<double> value = node().as_number();
    if (value && *value >= low && *value <= high) return *value;
    node().reject(fmt::format("a number from {:.8g} to {:.8g}", low, high));
  }

  decltype(auto) string() const {
    if (!node().is_string()) node().reject("a string");
    return node().string_value();
  }

  /// Any value that `T` can hold.
  template <class T>
  T get() const {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_same_v<T, bool>) {
      return boolean();
    } else if constexpr (std::is_integral_v<T>) {
      if (!node().as_number()) node().reject("an integer");
      return static_cast<T>(integer(Limits::min(), Limits::max()));
    } else if constexpr (std::is_floating_point_v<T>) {
      if (!node().as_number()) node().reject("a number");
      return static_cast<T>(number(Limits::lowest(), Limits::max()));
    } else {
      return T(string());
    }
  }

 private:
  const Node& node() const { return static_cast<const Node&>(*this); }
};

}  // namespace tenon
