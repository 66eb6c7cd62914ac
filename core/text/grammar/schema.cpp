#include "core/text/grammar/schema.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"

namespace tenon::grammar {
namespace {

using Json = OrderedJson;

constexpr size_t max_nesting = 256;
constexpr size_t most_compared = 100;  ///< Without a tag, each alternative is compared with each.

/// Those of the standard that have no expression here. Any other name is an annotation.
constexpr auto missing_formats = std::to_array<std::string_view>(
    {"idn-email", "idn-hostname", "iri", "iri-reference", "json-pointer", "regex",
     "relative-json-pointer", "uri-reference", "uri-template"});

/// A URI beside a `maxLength`, which only its path feels.
constexpr std::string_view bounded_uri =
    R"(^[a-z][a-z0-9+.-]{{0,15}}://[\w.-]{{1,200}}(:\d{{1,4}})?(/[\w.~!$&'()*+,;=:@/?-]{{0,{}}})?$)";
constexpr uint32_t longest_origin = 225;

/// As an integer and as a float, which are one value to JSON Schema: 5 and 5.0, or 1e+16 and its
/// digits. A float stands for an integer only if it is that one exactly.
std::set<std::string> spellings_of_integer(const Bound& integer) {
  const std::string digits = (integer.is_negative ? "-" : "") + integer.whole;
  std::set<std::string> spellings{digits, digits + ".0"};
  const double nearest = std::strtod(digits.c_str(), nullptr);
  if (fmt::format("{:.0f}", nearest) == digits) spellings.insert(fmt::format("{}", nearest));
  return spellings;
}

}  // namespace

Rule SchemaCompiler::value(const Terms& terms, Types wanted, Notation& notation) {
  if ((reader_.allowed_types(terms) & wanted) == 0 && !reader_.is_nullable(terms))
    return Grammar::never;
  const auto [found, is_new] = known_.try_emplace({terms, wanted, &notation});
  if (!is_new) return found->second;
  if (++depth_ > max_nesting) {
    fail(ErrorKind::invalid_argument, "a schema is nested over {} levels deep", max_nesting);
  }
  found->second = g_.declare();
  g_.define(found->second, new_value(terms, wanted, notation));
  --depth_;
  return found->second;
}

void SchemaCompiler::skip_any(const Terms& terms,
                              std::initializer_list<const char*> keywords) const {
  for (const char* keyword : keywords) {
    if (reader_.has(terms, keyword)) reader_.skip(keyword);
  }
}

Rule SchemaCompiler::new_value(const Terms& terms, Types wanted, Notation& notation) {
  std::vector<Rule> options;
  if ((wanted & types::null) != 0 && reader_.is_nullable(terms)) {
    options.push_back(notation.keyword(nullptr));
  }
  if (const auto all = alternatives(terms)) {
    for (const Terms& chosen : *all) options.push_back(value(chosen, wanted, notation));
    return g_.choice(std::move(options));
  }
  skip_any(terms, {"not", "if", "$dynamicRef", "$recursiveRef"});
  const Types allowed = reader_.allowed_types(terms) & wanted;
  if (const auto listed = reader_.values(terms); listed && !reader_.drops_misfits(terms, *listed)) {
    for (const Json* one : *listed) {
      if ((type_of(*one) & allowed) != 0 && admits(terms, *one)) {
        options.push_back(constant(*one, notation));
      }
    }
    return g_.choice(std::move(options));
  }
  const Types written = reader_.written_types(terms) & wanted;
  options.push_back(of_types(terms, written, notation));
  if (notation.coverage() == Coverage::complete && terms.assumed.typed_levels == 0) {
    options.push_back(g_.unusual(of_types(terms, allowed & ~written, notation)));
  }
  return g_.choice(std::move(options));
}

Rule SchemaCompiler::of_types(const Terms& terms, Types written, Notation& notation) {
  const auto has = [&](Types type) { return (written & type) != 0; };
  std::vector<Rule> options;
  if (has(types::null)) options.push_back(notation.keyword(nullptr));
  if (has(types::boolean))
    options.insert(options.end(), {notation.keyword(true), notation.keyword(false)});
  if (has(types::integer)) options.push_back(notation.number(reader_.range(terms, written)));
  if (has(types::string)) options.push_back(text(terms, notation));
  if (has(types::array)) options.push_back(array(terms, notation));
  if (has(types::object)) options.push_back(object(terms, notation));
  return g_.choice(std::move(options));
}

/// The terms with each option of one `anyOf` or `oneOf`, if any is still open.
std::optional<std::vector<Terms>> SchemaCompiler::alternatives(const Terms& terms) {
  for (const char* keyword : {"anyOf", "oneOf"}) {
    const bool is_exclusive = keyword == std::string_view("oneOf");
    for (const Json* list : reader_.each(terms, keyword, &Json::is_array)) {
      Terms common = terms;
      if (!common.settled.insert(list).second) continue;
      if (is_exclusive)
        common.assumed.typed_levels = std::max<size_t>(common.assumed.typed_levels, 1);
      std::vector<Terms> all;
      for (const Json& one : *list) {
        // One that leads straight back to this list adds no value.
        if (std::ranges::count(reader_.each(reader_.with({}, one), keyword), list) > 0) continue;
        all.push_back(reader_.with(common, one));
      }
      if (is_exclusive && (all.size() < list->size() || !reader_.are_tagged(all)))
        check_exclusive(all, list->size());
      return all;
    }
  }
  return std::nullopt;
}

/// `listed` also counts the alternatives that lead back to their own list.
void SchemaCompiler::check_exclusive(std::vector<Terms>& all, size_t listed) {
  if (listed > most_compared) {
    return reader_.skip(
        "oneOf", fmt::format("has over {} alternatives without a tag; use anyOf", most_compared));
  }
  for (Terms& chosen : all) {
    const auto overlaps = [&](const Terms& other) {
      return &other != &chosen && !reader_.excludes(chosen, other, chosen.assumed);
    };
    if (all.size() < listed || std::ranges::any_of(all, overlaps)) {
      return reader_.skip("oneOf", "has alternatives that may overlap; use anyOf");
    }
  }
}

/// Whether a value of `enum` or `const` meets the other keywords.
bool SchemaCompiler::admits(const Terms& terms, const Json& value) const {
  if (is_number(value)) return reader_.range(terms, types::all).contains(bound_of(value));
  if (value.is_string()) {
    skip_any(terms, {"pattern"});
    const auto [min, max] = reader_.counts(terms, "minLength", "maxLength");
    const size_t length = utf8::count_characters(value.get_ref<const std::string&>());
    return length >= min && length <= max;
  }
  if (value.is_array()) {
    skip_any(terms, {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"});
  } else if (value.is_object()) {
    skip_any(terms, {"properties", "required", "additionalProperties", "patternProperties",
                     "propertyNames", "minProperties", "maxProperties", "dependentRequired",
                     "dependentSchemas", "dependencies", "unevaluatedProperties"});
  }
  return true;
}

Rule SchemaCompiler::constant(const Json& value, Notation& notation) {
  const auto just = [](const std::string& text) {
    return StringSet{.kind = StringSet::Kind::one, .text = text};
  };
  if (value.is_string()) return notation.string(just(value.get_ref<const std::string&>()));
  if (is_number(value)) {
    const std::string text = spell_number(value);
    std::vector<Rule> options{g_.literal(text)};
    if (notation.coverage() == Coverage::complete && type_of(value) == types::integer) {
      for (const std::string& other : spellings_of_integer(bound_of(value))) {
        if (other != text) options.push_back(g_.unusual(g_.literal(other)));
      }
    }
    return g_.choice(std::move(options));
  }
  if (!value.is_structured()) return notation.keyword(value);
  std::vector<Grammar::Member> members;
  for (auto item = value.begin(); item != value.end(); ++item) {
    const auto inner = [&](Types wanted, Notation& written) {
      return (type_of(*item) & wanted) != 0 ? constant(*item, written) : Grammar::never;
    };
    members.push_back({value.is_array()
                           ? constant(*item, notation)
                           : notation.entry(notation.keys().string(just(item.key())), inner),
                       true});
  }
  const Rule inside = g_.members(std::move(members), notation.separator(), Grammar::never,
                                 value.is_array() || notation.coverage() == Coverage::in_order);
  return value.is_array() ? notation.array(inside) : notation.object(inside);
}

Rule SchemaCompiler::text(const Terms& terms, Notation& notation) {
  std::vector<std::pair<const char*, std::string>> expressions;
  for (const Json* pattern : reader_.each(terms, "pattern", &Json::is_string)) {
    expressions.emplace_back("pattern", *pattern);
  }
  const Counts length = reader_.counts(terms, "minLength", "maxLength");
  const bool has_pattern = !expressions.empty();
  for (const Json* format : reader_.each(terms, "format", &Json::is_string)) {
    if (has_pattern) break;
    const auto& name = format->get_ref<const std::string&>();
    if (name == "uri" && length.max != unbounded && length.max >= longest_origin) {
      expressions.emplace_back("format", fmt::format(bounded_uri, length.max - longest_origin));
    } else if (const auto known = format_expression(name)) {
      expressions.emplace_back("format", *known);
    }
    if (std::ranges::count(missing_formats, name) > 0) {
      reader_.skip("format", fmt::format("is {}, which is not supported", name));
    }
  }
  std::optional<Pattern> pattern;
  for (const auto& [keyword, expression] : expressions) {
    try {
      if (pattern) throw UnsupportedPattern("stands beside another pattern");
      pattern = texts_matching(expression);
    } catch (const UnsupportedPattern& problem) {
      reader_.skip(keyword, problem.what());
    }
  }
  if (!pattern) return notation.string({.length = length});
  for (const auto& [keyword, limit] : {std::pair("minLength", Counts{length.min}),
                                       std::pair("maxLength", Counts{0, length.max})}) {
    if (limit_length(*pattern, limit)) continue;
    reader_.skip(keyword, "stands beside a pattern with several parts that vary in length");
  }
  return notation.string({.kind = StringSet::Kind::matching, .pattern = &*pattern});
}

}  // namespace tenon::grammar
