// The part of a SchemaCompiler that writes objects.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/text/grammar/schema.hpp"

namespace tenon::grammar {

Rule SchemaCompiler::entry(Rule key, const Terms& terms, Notation& notation) {
  return notation.entry(key,
                        [&](Types wanted, Notation& inner) { return value(terms, wanted, inner); });
}

/// An object that declares no properties.
Rule SchemaCompiler::map(const Terms& terms, const Terms& values, Notation& notation) {
  Terms keys;
  for (const OrderedJson* schema : reader_.each(terms, "propertyNames")) {
    keys = reader_.with(std::move(keys), *schema);
  }
  const auto [min, max] = reader_.counts(terms, "minProperties", "maxProperties");
  if (min > 1) reader_.skip("minProperties", "is above 1, and a key could be repeated");
  const Rule one = entry(value(keys, types::string, notation.keys()), values, notation);
  const Rule rest =
      g_.repeat(g_.sequence({notation.separator(), one}), {0, max == unbounded ? max : max - 1});
  const Rule some = max > 0 ? g_.sequence({one, rest}) : Grammar::never;
  return notation.object(min > 0 ? some : g_.choice({Grammar::nothing, some}));
}

void SchemaCompiler::check_counts(const Terms& terms, const ObjectTerms& object) const {
  const auto [min, max] = reader_.counts(terms, "minProperties", "maxProperties");
  if (min > std::ranges::count_if(object.properties, &ObjectTerms::Property::is_required)) {
    reader_.skip("minProperties", "exceeds those that are required");
  }
  if (max < (object.others ? unbounded : object.properties.size())) {
    reader_.skip("maxProperties", "is below the number that can be written");
  }
}

Rule SchemaCompiler::object(const Terms& terms, Notation& notation) {
  skip_any(terms, {"patternProperties", "dependentRequired", "dependentSchemas", "dependencies",
                   "unevaluatedProperties"});
  const ObjectTerms object = reader_.object(terms);
  if (object.properties.empty() && object.others) return map(terms, *object.others, notation);
  skip_any(terms, {"propertyNames"});
  check_counts(terms, object);

  std::vector<Grammar::Member> members;
  std::vector<std::string> names;
  for (const auto& [name, inner, is_required] : object.properties) {
    const Rule key = notation.keys().string({.kind = StringSet::Kind::one, .text = name});
    members.push_back({entry(key, inner, notation), is_required});
    names.push_back(name);
  }
  // A key that repeated a declared one would replace its value.
  const auto other = [&](const Terms& inner) {
    const Rule key = notation.keys().string({.kind = StringSet::Kind::other, .names = names});
    return entry(key, inner, notation);
  };
  Rule extra = Grammar::never;
  if (object.others) {
    extra = other(*object.others);
  } else if (object.tolerates_others && notation.coverage() == Coverage::complete) {
    names.insert(names.end(), terms.assumed.absent_keys.begin(), terms.assumed.absent_keys.end());
    extra = g_.unusual(other({}));
  }
  return notation.object(g_.members(std::move(members), notation.separator(), extra,
                                    notation.coverage() == Coverage::in_order));
}

}  // namespace tenon::grammar
