#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text/jinja/sandbox.hpp"
#include "core/text/prompt_text.hpp"

namespace tenon::jinja {

/// Who wrote a byte. Only the template's own bytes may become control tokens.
enum class Origin : char { template_text, caller };

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  text,
  list,
  dict,
  name_space,
  loop,
  macro,
  function,
};

/// Python types that share a Kind, and differ in details that templates can see.
enum class Flavor : uint8_t {
  ordinary,
  markup,  ///< Text from the `safe` filter, which escapes what is added to it.
  tuple,
  view,       ///< A dict's keys, values or items.
  generator,  ///< The result of `map`, `select` and the like: true even when empty.
};

class Value;
using Entry = std::pair<Value, Value>;

/// A Python value. Copies are cheap, and only a namespace can be seen to change.
///
/// Strings and lists are windows on shared storage. Slicing copies nothing, and adding to a window
/// that ends where its storage ends appends in place, so a template that gathers its output in a
/// variable stays linear. The price: `concatenate` invalidates what `text` and `items` returned.
class Value {
 public:
  Value();  ///< Undefined.
  Value(Kind kind, std::shared_ptr<Object> object);
  // Defined out of line: inlined, they would make up most of the library's code.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// An undefined value that remembers `name` for the error that its use may cause.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  /// An integer beyond 64 bits. It prints as `digits` and computes as `nearest`.
  static Value long_integer(double nearest, const Value& digits);
  /// A string outside any sandbox, which threads may share.
  static Value literal(std::string_view text);

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_given() const { return !is(Kind::undefined) && !is(Kind::none); }
  bool truthy() const;
  std::string_view type_name() const;
  Value with_flavor(Flavor flavor) const;

  // Each of these fails on a value of another type.
  int64_t as_integer() const;
  double as_real() const;
  std::string_view text() const;  ///< Valid UTF-8.
  std::span<const Value> items() const;
  std::span<const Entry> entries() const;  ///< Of a dict or a namespace.

  /// The value under `key` in a dict or a namespace, or null.
  const Value* find(Sandbox& sandbox, const Value& key) const;

  /// The name of an undefined value or the digits of a long integer, if there are any.
  std::string_view label() const;

  Origin origin_at(size_t byte) const;
  /// True only if every character of a string is known to be one byte.
  bool is_ascii() const;
  PromptText to_prompt() const;

  /// Bytes `begin` to `end` of a string, or those items of a list.
  Value window(size_t begin, size_t end) const;

  /// This string or list followed by another of its kind.
  Value concatenate(Sandbox& sandbox, const Value& tail) const;

  template <class T>
  T& object() const {
    return static_cast<T&>(*object_);
  }
  bool shares_object_with(const Value& other) const { return object_ == other.object_; }

  /// Fails, saying that `expected` was wanted in place of this value.
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  friend class TextBuilder;
  friend class ListBuilder;

  Kind kind_ = Kind::undefined;
  Flavor flavor_ = Flavor::ordinary;
  uint32_t begin_ = 0;
  int64_t scalar_ = 0;  ///< An integer, the bits of a real, or the size of a window.
  std::shared_ptr<Object> object_;
};

class TextStorage;
class ListStorage;
class DictStorage;

/// Builds a string, keeping the origin of each byte.
class TextBuilder {
 public:
  explicit TextBuilder(Sandbox& sandbox);
  ~TextBuilder();

  void append(std::string_view bytes, Origin origin = Origin::template_text);
  void append(const Value& text);
  void append(const Value& text, size_t begin, size_t end);
  void repeat(std::string_view bytes, int64_t count);
  Value finish() const;

 private:
  Sandbox& sandbox_;
  std::shared_ptr<TextStorage> storage_;
};

class ListBuilder {
 public:
  explicit ListBuilder(Sandbox& sandbox);
  ~ListBuilder();

  void push(Value item);
  Value finish(Flavor flavor = Flavor::ordinary) const;

 private:
  Sandbox& sandbox_;
  std::shared_ptr<ListStorage> storage_;
};

/// `bytes` must be valid UTF-8.
Value make_text(Sandbox& sandbox, std::string_view bytes, Origin origin = Origin::template_text);
Value make_tuple(Sandbox& sandbox, std::initializer_list<Value> items);

/// An empty dict or namespace. Both keep their keys in the order of insertion.
Value make_dict(Sandbox& sandbox, Kind kind = Kind::dict);

/// Changes a namespace, or a dict that no template has seen yet.
void set_entry(Sandbox& sandbox, const Value& dict, const Value& key, Value value);

}  // namespace tenon::jinja
