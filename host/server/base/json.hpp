// Reading the JSON of a request, with errors that name the field. Parsing is on demand: the text is
// validated once, and a value is decoded only when a reader asks for it. A tree would take up to 70
// times the text's size, and lose the order of keys, which prompts show.
#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/support/tree_reader.hpp"

namespace tenon::server {

/// A JSON string, with its quotes. Invalid UTF-8 becomes U+FFFD.
std::string quote(std::string_view text);

/// How many nodes of a tree a body of this size may give rise to. It keeps their memory in
/// proportion to the body.
constexpr size_t max_nodes(size_t body_bytes) { return 200'000 + body_bytes / 32; }

/// Throws a 400 if it nests too deeply, or has too many objects and arrays. It needs no memory.
void check_body_outline(std::string_view body);

class JsonBody;

/// A value of a request, or its absence. Each accessor throws a 400 unless it is what was asked
/// for.
class Field : public TreeReader<Field> {
 public:
  Field(const JsonBody& body, std::string_view parent, std::string_view value, std::string path)
      : body_(&body), parent_(parent), value_(value), path_(std::move(path)) {}

  /// False if it is absent or null.
  explicit operator bool() const;
  const std::string& path() const { return path_; }

  bool is_string() const;
  bool is_number() const;
  bool is_array() const;
  bool is_object() const;
  bool equals(std::string_view json) const;

  bool flag() const { return *this && boolean(); }  ///< False if it is absent.
  uint64_t bits() const;                            ///< An integer of 64 bits, signed or not.

  size_t size() const;  ///< Of an array.
  Field item(size_t position) const;

  /// Of an object, sorted. They last as long as the body. Of a repeated key, the last counts.
  std::vector<std::string_view> keys() const;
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
  friend TreeReader;
  struct Index;

  std::optional<bool> as_boolean() const;
  std::optional<int64_t> as_integer() const;
  std::optional<double> as_number() const;
  std::string string_value() const;

  /// Where the children of an object or an array start. It is made when first needed.
  const Index& index() const;

  const JsonBody* body_;
  std::string_view parent_;  ///< Empty for the body itself.
  std::string_view value_;   ///< Empty if it is absent.
  std::string path_;
  mutable std::shared_ptr<const Index> index_;
};

/// A request's body, which must be an object and outlive this.
class JsonBody {
 public:
  explicit JsonBody(std::string_view text);
  JsonBody(const JsonBody&) = delete;
  JsonBody& operator=(const JsonBody&) = delete;

  Field root() const { return {*this, {}, text_, ""}; }

  /// The names that its fields have reported, in printable ASCII without commas.
  const std::set<std::string>& ignored() const { return ignored_; }

 private:
  friend class Field;

  std::string mended_;  ///< The text, if it had to be changed.
  std::string_view text_;
  mutable std::set<std::string> ignored_;
  mutable std::forward_list<std::string> unescaped_keys_;
};

}  // namespace tenon::server
