#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/text/grammar/notation.hpp"

namespace tenon::grammar {

/// Turns a JSON Schema into rules. Whatever they match satisfies the schema. How many of the values
/// that do are matched depends on the notation's Coverage. docs/tools.md has the
/// details.
class SchemaCompiler {
 public:
  /// The grammar and the schema must outlive this.
  SchemaCompiler(Grammar& grammar, const OrderedJson& schema, Strictness strictness)
      : g_(grammar), reader_(grammar, schema, std::move(strictness)) {}

  /// The notation must outlive this too, since its rules are remembered.
  Rule whole(Notation& notation, Types wanted = types::all) {
    return value(reader_.root(), wanted, notation);
  }

 private:
  Rule value(const Terms& terms, Types wanted, Notation& notation);
  Rule new_value(const Terms& terms, Types wanted, Notation& notation);
  Rule of_types(const Terms& terms, Types written, Notation& notation);
  std::optional<std::vector<Terms>> alternatives(const Terms& terms);
  void check_exclusive(std::vector<Terms>& all, size_t listed);
  void skip_any(const Terms& terms, std::initializer_list<const char*> keywords) const;
  bool admits(const Terms& terms, const OrderedJson& value) const;
  Rule constant(const OrderedJson& value, Notation& notation);
  Rule text(const Terms& terms, Notation& notation);

  Rule array(const Terms& terms, Notation& notation);
  std::optional<Rule> unique_items(const Terms& terms, Counts count, Notation& notation);
  bool list_values(const Terms& terms, std::vector<OrderedJson>& values, size_t depth = 0);

  Rule object(const Terms& terms, Notation& notation);
  Rule map(const Terms& terms, const Terms& values, Notation& notation);
  void check_counts(const Terms& terms, const ObjectTerms& object) const;
  Rule entry(Rule key, const Terms& terms, Notation& notation);

  Grammar& g_;
  SchemaReader reader_;
  std::map<std::tuple<Terms, Types, const Notation*>, Rule> known_;
  size_t depth_ = 0;
};

}  // namespace tenon::grammar
