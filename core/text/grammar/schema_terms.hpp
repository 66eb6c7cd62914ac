#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/grammar.hpp"
#include "core/text/grammar/json_document.hpp"
#include "core/text/grammar/number_range.hpp"

namespace tenon::grammar {

/// A set of JSON's types.
using Types = uint8_t;
namespace types {
inline constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32,
                       object = 64, all = 127;
}

Types type_of(const OrderedJson& value);

/// What becomes of a keyword that no grammar here can enforce.
struct Strictness {
  std::string schema;  ///< What errors call it.
  bool is_strict = true;
  std::set<std::string>* unenforced = nullptr;  ///< Otherwise the keyword goes here.
};

/// What the proof that a `oneOf` is exclusive has assumed of a value, and of those inside it.
struct Assumptions {
  size_t typed_levels =
      0;  ///< In so many levels, each value has a type that its keywords speak of.
  std::set<std::string> absent_keys;  ///< These are never written unless they are declared.

  auto operator<=>(const Assumptions&) const = default;
};

/// The schemas that one value must all satisfy, with `$ref` and `allOf` followed.
struct Terms {
  std::vector<const OrderedJson*> schemas;
  std::set<const OrderedJson*> settled;  ///< Lists of alternatives, of which one has been added.
  bool is_impossible = false;
  Assumptions assumed;

  auto operator<=>(const Terms&) const = default;
};

/// What an object may hold.
struct ObjectTerms {
  struct Property {
    std::string name;
    Terms value;
    bool is_required = false;
  };

  const Property* find(std::string_view name) const;

  std::vector<Property> properties;
  std::optional<Terms> others;    ///< The value of any other key, if one is to be written.
  bool tolerates_others = false;  ///< If not `others`: whether any other key is valid all the same.
};

/// Reads the keywords of one JSON Schema document.
class SchemaReader {
 public:
  using Check = bool (OrderedJson::*)() const noexcept;

  /// The document must outlive this, as must the grammar that its work is counted against.
  SchemaReader(Grammar& grammar, const OrderedJson& root, Strictness strictness)
      : grammar_(grammar), root_(root), strictness_(std::move(strictness)) {}

  Terms root() { return with({}, root_); }
  Terms with(Terms terms, const OrderedJson& schema);

  /// Fails if the schema is strict. `problem` follows the keyword in the message.
  void skip(std::string_view keyword, std::string_view problem = "is not supported") const;

  /// The keyword's value in each schema that has it. One that fails `check` is skipped.
  std::vector<const OrderedJson*> each(const Terms& terms, const char* keyword,
                                       Check check = nullptr) const;
  bool has(const Terms& terms, const char* keyword) const { return !each(terms, keyword).empty(); }

  /// The types to write. Without a `type`, they are those that the other keywords speak of.
  Types written_types(const Terms& terms) const;
  Types allowed_types(const Terms& terms) const;

  /// OpenAPI's `nullable`, which allows null whatever the other keywords say.
  bool is_nullable(const Terms& terms) const;

  /// The values that `const` and `enum` leave, if the terms have either.
  std::optional<std::vector<const OrderedJson*>> values(const Terms& terms) const;

  /// Whether a lenient schema goes without its `enum`, none of whose values is of its `type`.
  bool drops_misfits(const Terms& terms, const std::vector<const OrderedJson*>& listed) const;

  /// From a pair of keywords such as `minItems` and `maxItems`.
  Counts counts(const Terms& terms, const char* min, const char* max) const;
  NumberRange range(const Terms& terms, Types allowed) const;

  /// Undeclared keys are written only where the schema declares none, or invites them.
  ObjectTerms object(const Terms& terms);

  /// The item at `index`; any index past the listed items gives the terms of all later ones.
  Terms item(const Terms& terms, size_t index);
  size_t listed_items(const Terms& terms) const;

  /// Whether no value that is written for `written` can satisfy `other`. False if in doubt.
  bool excludes(const Terms& written, const Terms& other, Assumptions& assumed, size_t depth = 0);

  /// Whether the alternatives, or one property that each requires, list strings that no two share.
  /// That is the usual `oneOf`, and it takes linear time to see.
  bool are_tagged(const std::vector<Terms>& alternatives);

 private:
  bool has_open_choices(const Terms& terms) const;
  bool list_different_strings(const std::vector<Terms>& all) const;
  const OrderedJson* resolve(const OrderedJson& reference) const;
  void spend(size_t work) const { grammar_.spend(work); }

  Grammar& grammar_;
  const OrderedJson& root_;
  Strictness strictness_;
};

/// A JSON number as a bound.
Bound bound_of(const OrderedJson& number, bool is_excluded = false);

}  // namespace tenon::grammar
