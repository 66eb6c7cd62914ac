#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "core/support/error.hpp"

namespace tenon {

class JsonDocument;

/// A place in a JSON file, at which there may be nothing. Its errors name the file and the place.
/// It, and the strings that it returns, live as long as the document.
class JsonField {
 public:
  /// False for a missing value and for null.
  explicit operator bool() const;
  bool is_array() const;
  bool is_object() const;
  bool is_string() const;

  /// True for a missing value, null, false, and an empty array or object.
  bool is_off() const;

  /// Anything inside a missing value is missing too. `key` must outlive the result.
  JsonField operator[](std::string_view key) const;
  JsonField operator[](size_t index) const;

  /// The length of an array, or 0 for a missing one.
  size_t size() const;
  void for_each_element(const std::function<void(JsonField)>& visit) const;
  void for_each_member(const std::function<void(std::string_view, JsonField)>& visit) const;

  template <class T>
  T get() const;
  template <class T>
  std::optional<T> find() const {
    return *this ? std::optional(get<T>()) : std::nullopt;
  }

  /// "FILE: PLACE `problem`".
  std::string describe(std::string_view problem) const;

  /// Fails with that description.
  [[noreturn]] void reject(ErrorKind kind, std::string_view problem) const;

 private:
  friend class JsonDocument;

  JsonField(const JsonDocument* document, const nlohmann::json* value, bool missing = false,
            std::string_view missing_key = {})
      : document_(document), value_(value), missing_(missing), missing_key_(missing_key) {}

  [[noreturn]] void reject_type(std::string_view wanted) const;

  const JsonDocument* document_;
  const nlohmann::json* value_;  ///< If `missing_`, the nearest value around it.
  bool missing_;
  std::string_view missing_key_;
};

template <>
bool JsonField::get() const;
template <>
int32_t JsonField::get() const;
template <>
float JsonField::get() const;
template <>
std::string_view JsonField::get() const;

/// A JSON file that holds an object. A file that is not there reads as an empty one.
class JsonDocument {
 public:
  explicit JsonDocument(const std::filesystem::path& path);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;
  ~JsonDocument();

  JsonField root() const { return {this, root_.get()}; }
  JsonField operator[](std::string_view key) const { return root()[key]; }
  const std::string& name() const { return name_; }

 private:
  friend class JsonField;

  std::string name_;
  std::unique_ptr<const nlohmann::json> root_;
};

}  // namespace tenon
