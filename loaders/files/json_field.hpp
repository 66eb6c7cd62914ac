#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/support/error.hpp"
#include "core/support/tree_reader.hpp"

namespace tenon {

class JsonDocument;

/// A place in a JSON file, at which there may be nothing. Its errors name the file and the place.
/// It, and the strings that it returns, live as long as the document.
class JsonField : public TreeReader<JsonField> {
 public:
  /// False for a missing value and for null.
  explicit operator bool() const;
  bool is_array() const;
  bool is_object() const;
  bool is_string() const;

  /// The value itself, which must be there.
  const nlohmann::json& json() const { return *value_; }

  /// True for a missing value, null, false, and an empty array or object.
  bool is_off() const;

  /// Anything inside a missing value is missing too. `key` must outlive the result.
  JsonField operator[](std::string_view key) const;
  JsonField operator[](size_t index) const;

  /// The length of an array, or 0 for a missing one.
  size_t size() const;
  void for_each_element(const std::function<void(JsonField)>& visit) const;
  void for_each_member(const std::function<void(std::string_view, JsonField)>& visit) const;

  /// An array of integers that are not negative, which must be there.
  std::vector<uint64_t> counts() const;

  template <class T>
  std::optional<T> find() const {
    return *this ? std::optional(get<T>()) : std::nullopt;
  }

  /// "FILE: PLACE `problem`".
  std::string describe(std::string_view problem) const;

  /// Fails with that description.
  [[noreturn]] void reject(ErrorKind kind, std::string_view problem) const;

  /// "FILE: PLACE is VALUE".
  std::string describe_value() const;

  /// Fails with that description, and ", but must be `expected`".
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  friend class JsonDocument;
  friend TreeReader;

  JsonField(const JsonDocument* document, const nlohmann::json* value, bool missing = false,
            std::string_view missing_key = {})
      : document_(document), value_(value), missing_(missing), missing_key_(missing_key) {}

  std::optional<bool> as_boolean() const;
  std::optional<int64_t> as_integer() const;
  std::optional<double> as_number() const;
  std::string_view string_value() const;

  const JsonDocument* document_;
  const nlohmann::json* value_;  ///< If `missing_`, the nearest value around it.
  bool missing_;
  std::string_view missing_key_;
};

/// A JSON value, and the name of its file. Its fields point to it, so it cannot be moved.
class JsonDocument {
 public:
  /// A file that is not there reads as an empty object.
  explicit JsonDocument(const std::filesystem::path& path);

  JsonDocument(nlohmann::json root, std::string name);

  /// `prefix` comes before each place in messages, for an object that is a part of its file.
  JsonDocument(std::shared_ptr<const nlohmann::json> root, std::string name, std::string prefix)
      : root_(std::move(root)), name_(std::move(name)), prefix_(std::move(prefix)) {}

  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  JsonField root() const { return {this, root_.get()}; }
  JsonField operator[](std::string_view key) const { return root()[key]; }
  const nlohmann::json& json() const { return *root_; }
  const std::string& name() const { return name_; }
  const std::string& prefix() const { return prefix_; }

 private:
  std::shared_ptr<const nlohmann::json> root_;
  std::string name_;
  std::string prefix_;
};

}  // namespace tenon
