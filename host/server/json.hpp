// Reading the JSON of a request, with errors that name the field. It keeps the JSON library, which
// is slow to compile, out of the files that use it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace tenon::server {

/// A JSON string, with its quotes. Invalid UTF-8 becomes U+FFFD.
std::string quote(std::string_view text);

bool is_utf8(std::string_view text);

/// A value of a request, or its absence. Each accessor throws a 400 unless it is what was asked
/// for.
class Field {
 public:
  Field(const nlohmann::json* value, std::string path) : value_(value), path_(std::move(path)) {}

  /// False if it is absent or null.
  explicit operator bool() const;
  const std::string& path() const { return path_; }

  bool is_string() const;
  bool is_number() const;
  bool is_array() const;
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

  /// "`path` must be `expected`"
  [[noreturn]] void reject(std::string_view expected) const;
  [[noreturn]] void reject_as_unsupported() const;

 private:
  const nlohmann::json* value_;
  std::string path_;
};

/// An object that knows which of its members were never asked for.
class Members {
 public:
  explicit Members(Field object) : object_(std::move(object)), left_(object_.keys()) {}

  Field take(std::string_view key);

  /// For a feature that is missing: the member may only be absent, or one of `off`, which are JSON.
  void expect_off(std::string_view key, std::initializer_list<std::string_view> off);

  void ignore(std::initializer_list<std::string_view> keys);

  /// Refuses any member that is left, unless it is null.
  void finish() const;

 private:
  Field object_;
  std::vector<std::string_view> left_;
};

/// A request's body, which must be an object and outlive this.
class JsonBody {
 public:
  explicit JsonBody(std::string_view text);
  ~JsonBody();

  Field root() const { return {root_.get(), ""}; }

  /// A member's own text, where it is an object or an array. Templates see the order of keys, which
  /// the tree does not keep: an ordered one takes quadratic time.
  std::string_view source(std::string_view key) const { return sources_.at(std::string(key)); }

 private:
  std::unique_ptr<nlohmann::json> root_;
  std::map<std::string, std::string_view> sources_;
};

}  // namespace tenon::server
