#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/jinja/value.hpp"

namespace tenon::jinja {

/// One use of a filter, test, method, function or macro.
struct Call {
  Sandbox& sandbox;
  std::string_view name;
  Value self;  ///< What is filtered or tested, the owner of a method, or the `caller` of a macro.
  std::vector<Value> positional;
  std::vector<Entry> keywords;

  /// The arguments in the order of `parameters`, undefined where left out. Fails on one that fits
  /// no parameter, or if there are fewer than `required`.
  template <size_t N>
  std::array<Value, N> bind(const char* const (&parameters)[N], size_t required = 0) const {
    std::array<Value, N> values;
    bind(parameters, required, values);
    return values;
  }

  /// `self`, after checking that there are no arguments.
  const Value& self_alone() const;

  size_t argument_count() const { return positional.size() + keywords.size(); }

 private:
  void bind(std::span<const char* const> parameters, size_t required,
            std::span<Value> values) const;
};

struct Builtin {
  std::string_view name;
  Value (*run)(const Call& call);
};

// Each returns null for an unknown name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_function(std::string_view name);
const Builtin* find_method(const Value& owner, std::string_view name);

/// Whether Python has this method but the sandbox hides it, because it changes its owner.
bool is_mutating_method(const Value& owner, std::string_view name);

/// A function, or a method with its owner, as a value.
class Function final : public Object {
 public:
  const Builtin* builtin = nullptr;
  Value self;

 private:
  void drop_references() noexcept override { self = {}; }
};

Value make_function(Sandbox& sandbox, const Builtin& builtin, const Value& self = {});

int64_t integer_or(const Value& argument, int64_t otherwise);

/// Python's `int` of a number.
Value truncate_to_integer(const Value& number);

}  // namespace tenon::jinja
