// Reading the JSON of a request, with errors that name the field. It keeps the JSON library, which
// is slow to compile, out of the files that use it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace tenon::server {

/// A JSON string, with its quotes. Invalid UTF-8 becomes U+FFFD.
std::string quote(std::string_view text);

class JsonBody;

/// A value of a request, or its absence. Each accessor throws a 400 unless it is what was asked
/// for.
class Field {
 public:
  Field(const JsonBody& body, const nlohmann::json* parent, const nlohmann::json* value,
        std::string path)
      : body_(&body), parent_(parent), value_(value), path_(std::move(path)) {}

  /// False if it is absent or null.
  explicit operator bool() const;
  const std::string& path() const { return path_; }

  bool is_string() const;
  bool is_number() const;
  bool is_array() const;
  bool is_object() const;
  bool equals(std::string_view json) const;

  const std::string& string() const;
  bool flag() const;  ///< False if it is absent.
  int64_t integer(int64_t low, int64_t high) const;
  uint64_t bits() const;  ///< An integer of 64 bits, signed or not.
  float number(double low, double high) const;

  size_t size() const;  ///< Of an array.
  Field item(size_t index) const;

  std::vector<std::string_view> keys() const;  ///< Of an object.
  Field member(std::string_view key) const;

  /// As they were written. Throws if one is repeated.
  std::vector<std::string> keys_in_order() const;

  /// The text of an object or an array, as it was written.
  std::string_view source() const;

  /// Any value as JSON without white space or needless escapes, and with its keys in order.
  std::string compact() const;

  /// Adds its path, without indices, to the names that the client is told were ignored. `kind` is
  /// appended for an item of some type: "tools[].web_search". False if that name was there already.
  bool report_as_ignored(std::string_view kind = "") const;

  /// "`path` must be `expected`". If it is absent and a sibling misspells it, that one is blamed.
  [[noreturn]] void reject(std::string_view expected) const;
  [[noreturn]] void reject_as_unsupported() const;
  [[noreturn]] void reject_as_misspelling(std::string_view known) const;

 private:
  const JsonBody* body_;
  const nlohmann::json* parent_;  ///< Null for the body itself.
  const nlohmann::json* value_;
  std::string path_;
};

/// A request's body, which must be an object and outlive this.
class JsonBody {
 public:
  explicit JsonBody(std::string_view text);
  ~JsonBody();

  Field root() const { return {*this, nullptr, root_.get(), ""}; }

  /// The names that its fields have reported, in printable ASCII without commas.
  const std::set<std::string>& ignored() const { return ignored_; }

 private:
  friend class Field;

  Field child(const nlohmann::json& parent, const nlohmann::json* value, std::string path) const;
  std::string_view source(const nlohmann::json& value) const;

  std::string mended_;  ///< The text, if it had to be changed.
  std::unique_ptr<nlohmann::json> root_;
  mutable std::set<std::string> ignored_;

  // Only what a reader has asked for is ever located.
  mutable std::unordered_map<const nlohmann::json*, const nlohmann::json*> parents_;
  mutable std::unordered_map<const nlohmann::json*, std::string_view> sources_;
};

}  // namespace tenon::server
