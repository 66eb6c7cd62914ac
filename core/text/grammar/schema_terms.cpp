#include "core/text/grammar/schema_terms.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include <boost/url/pct_string_view.hpp>
#include <nlohmann/json.hpp>

#include "core/support/error.hpp"

namespace tenon::grammar {
namespace {

using Json = OrderedJson;

/// The work of copying or comparing a value once.
size_t work_of(const Json& value) {
  if (value.is_string()) return 1 + value.get_ref<const std::string&>().size() / 8;
  size_t work = value.is_binary() ? value.get_binary().size() : 1;
  for (auto item = value.begin(); value.is_structured() && item != value.end(); ++item) {
    work += work_of(*item) + (value.is_object() ? item.key().size() / 8 : 0);
  }
  return work;
}

/// The same, for a keyword's value. The schemas inside it are counted when they are read.
size_t work_of(std::string_view keyword, const Json& value) {
  if (!value.is_structured() || keyword == "const" || keyword == "enum" || keyword == "required")
    return work_of(value);
  size_t work = value.size();
  for (auto item = value.begin(); value.is_object() && item != value.end(); ++item)
    work += item.key().size() / 8;
  return work;
}

const Json* member(const Json& schema, std::string_view key) {
  const auto found = schema.find(key);
  return found == schema.end() || (found->is_null() && key != "const") ? nullptr : &*found;
}

std::optional<Types> named_type(const Json& name) {
  static const std::map<std::string_view, Types> names{
      {"null", types::null},       {"boolean", types::boolean},
      {"integer", types::integer}, {"number", types::integer | types::fraction},
      {"string", types::string},   {"array", types::array},
      {"object", types::object}};
  const auto found =
      name.is_string() ? names.find(name.get_ref<const std::string&>()) : names.end();
  return found == names.end() ? std::nullopt : std::optional(found->second);
}

/// A reference with a malformed escape is taken as not encoded at all, as in "#/$defs/100%".
std::string percent_decoded(const std::string& text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  return encoded ? encoded->decode() : text;
}

/// The list of a tuple's items, in the current spelling or in draft 7's.
const Json* tuple_of(const Json& schema) {
  for (const char* keyword : {"prefixItems", "items"}) {
    const Json* list = member(schema, keyword);
    if (list != nullptr && list->is_array()) return list;
  }
  return nullptr;
}

}  // namespace

Types type_of(const Json& value) {
  if (is_number(value)) return bound_of(value).fraction.empty() ? types::integer : types::fraction;
  if (value.is_structured()) return value.is_array() ? types::array : types::object;
  return value.is_string() ? types::string : value.is_null() ? types::null : types::boolean;
}

Bound bound_of(const Json& number, bool is_excluded) {
  if (!number.is_number_float()) return {spell_number(number), is_excluded};
  std::array<char, 400> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), number.get<double>(), std::chars_format::fixed).ptr;
  return {{text.data(), end}, is_excluded};
}

const ObjectTerms::Property* ObjectTerms::find(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : &*found;
}

void SchemaReader::skip(std::string_view keyword, std::string_view problem) const {
  if (strictness_.is_strict) {
    fail(ErrorKind::invalid_argument, "{} cannot be enforced: '{}' {}", strictness_.schema, keyword,
         problem);
  }
  strictness_.unenforced->emplace(keyword);
}

const Json* SchemaReader::resolve(const Json& reference) const {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) {
    return nullptr;
  }
  try {
    return &root_.at(Json::json_pointer(percent_decoded(reference.get<std::string>().substr(1))));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

Terms SchemaReader::with(Terms terms, const Json& schema) {
  std::vector<const Json*> work{&schema};
  for (size_t next = 0; next < work.size(); ++next) {
    const Json& one = *work[next];
    spend(100 + terms.schemas.size());
    if (one == false) terms.is_impossible = true;
    if (!one.is_object() && !one.is_boolean()) skip("schema", "must be an object or a boolean");
    if (!one.is_object() || one.empty() || std::ranges::count(terms.schemas, &one) > 0) continue;
    terms.schemas.push_back(&one);
    if (const Json* reference = member(one, "$ref")) {
      spend(8 * work_of(*reference));
      const Json* target = resolve(*reference);
      target != nullptr ? work.push_back(target) : skip("$ref", "names no place in the document");
    }
    for (const Json* list : each({{&one}}, "allOf", &Json::is_array)) {
      for (const Json& part : *list) work.push_back(&part);
    }
  }
  return terms;
}

std::vector<const Json*> SchemaReader::each(const Terms& terms, const char* keyword,
                                            Check check) const {
  std::vector<const Json*> values;
  for (const Json* schema : terms.schemas) {
    spend(schema->size());
    const Json* value = member(*schema, keyword);
    if (value == nullptr) continue;
    spend(work_of(keyword, *value));
    check == nullptr || (value->*check)() ? values.push_back(value)
                                          : skip(keyword, "has a value of the wrong type");
  }
  return values;
}

Types SchemaReader::allowed_types(const Terms& terms) const {
  Types allowed = terms.is_impossible ? 0 : types::all;
  for (const Json* type : each(terms, "type")) {
    Types named = 0;
    for (const Json& name : *type) {  // A string is a list of itself.
      if (!named_type(name)) skip("type", "names no type of JSON");
      named |= named_type(name).value_or(types::all);
    }
    allowed &= named;
  }
  return allowed;
}

bool SchemaReader::is_nullable(const Terms& terms) const {
  const auto is_true = [](const Json* value) { return *value == true; };
  return !terms.is_impossible && std::ranges::any_of(each(terms, "nullable"), is_true);
}

Types SchemaReader::written_types(const Terms& terms) const {
  const Types allowed = allowed_types(terms);
  if (allowed != types::all) return allowed;
  Types implied = 0;
  const auto imply = [&](Types type, std::initializer_list<const char*> keywords) {
    for (const char* keyword : keywords) implied |= has(terms, keyword) ? type : 0;
  };
  imply(types::object, {"properties", "required", "additionalProperties"});
  imply(types::array, {"items", "prefixItems", "minItems", "maxItems"});
  imply(types::string, {"pattern", "minLength", "maxLength"});
  imply(types::integer | types::fraction,
        {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"});
  return implied != 0 ? implied : allowed;
}

std::optional<std::vector<const Json*>> SchemaReader::values(const Terms& terms) const {
  std::optional<std::vector<const Json*>> left;
  const auto keep_only = [&](std::vector<const Json*> listed) {
    spend(10 * listed.size() * (left ? left->size() : 1));
    std::erase_if(listed, [&](const Json* value) {
      return left &&
             std::ranges::none_of(*left, [&](const Json* other) { return *other == *value; });
    });
    left = std::move(listed);
  };
  for (const Json* value : each(terms, "const")) keep_only({value});
  for (const Json* list : each(terms, "enum", &Json::is_array)) {
    std::vector<const Json*> listed;
    for (const Json& value : *list) listed.push_back(&value);
    keep_only(std::move(listed));
  }
  return left;
}

bool SchemaReader::drops_misfits(const Terms& terms, const std::vector<const Json*>& listed) const {
  const Types allowed = allowed_types(terms);
  const auto fits = [&](const Json* value) { return (type_of(*value) & allowed) != 0; };
  if (strictness_.is_strict || !terms.settled.empty() || allowed == 0 || listed.empty() ||
      std::ranges::any_of(listed, fits))
    return false;
  skip(has(terms, "enum") ? "enum" : "const");
  return true;
}

Counts SchemaReader::counts(const Terms& terms, const char* min, const char* max) const {
  const auto count = [](double value) {
    return static_cast<uint32_t>(std::clamp<double>(value, 0, unbounded));
  };
  Counts counts;
  for (const Json* value : each(terms, min, &Json::is_number)) {
    counts.min = std::max(counts.min, count(std::ceil(value->get<double>())));
  }
  for (const Json* value : each(terms, max, &Json::is_number)) {
    counts.max = std::min(counts.max, count(value->get<double>()));
  }
  return counts;
}

NumberRange SchemaReader::range(const Terms& terms, Types allowed) const {
  NumberRange range{.has_fractions = (allowed & types::fraction) != 0};
  const auto numbers = [&](const char* keyword) { return each(terms, keyword, &Json::is_number); };
  // A long fraction just inside a bound would be read as the bound itself, so the next double is
  // the limit. Near zero, doubles are finer than any fraction that is written.
  const auto exclusive = [&](const Json& bound, double inwards) {
    const double next = std::nextafter(bound.get<double>(), inwards);
    const bool is_exact = !range.has_fractions || bound == 0 || std::isinf(next);
    return is_exact ? bound_of(bound, true) : bound_of(next);
  };
  for (const Json* value : numbers("minimum")) range.raise(bound_of(*value));
  for (const Json* value : numbers("exclusiveMinimum")) range.raise(exclusive(*value, HUGE_VAL));
  for (const Json* value : numbers("maximum")) range.lower(bound_of(*value));
  for (const Json* value : numbers("exclusiveMaximum")) range.lower(exclusive(*value, -HUGE_VAL));
  for (const Json* value : numbers("multipleOf")) {
    if (!range.require_multiple_of(bound_of(*value))) {
      skip("multipleOf",
           fmt::format("must be an integer from 1 to {}, over a power of ten up to 1e{}",
                       NumberRange::max_divisor, NumberRange::max_scale));
    }
  }
  return range;
}

ObjectTerms SchemaReader::object(const Terms& terms) {
  ObjectTerms object;
  const Assumptions inner{std::max<size_t>(terms.assumed.typed_levels, 1) - 1,
                          terms.assumed.absent_keys};
  std::map<std::string_view, size_t> indices;
  const auto declare = [&](const std::string& name) -> ObjectTerms::Property& {
    const auto [found, is_new] = indices.try_emplace(name, object.properties.size());
    if (is_new) {
      spend(10 * inner.absent_keys.size());
      object.properties.push_back({name, {.assumed = inner}});
    }
    return object.properties[found->second];
  };
  const std::vector<const Json*> declared = each(terms, "properties", &Json::is_object);
  for (const Json* properties : declared) {
    for (auto entry = properties->begin(); entry != properties->end(); ++entry)
      declare(entry.key());
  }
  for (const Json* list : each(terms, "required", &Json::is_array)) {
    for (const Json& name : *list) {
      if (name.is_string()) declare(name.get_ref<const std::string&>()).is_required = true;
    }
  }

  Terms others;
  // At the root, an empty list of properties is how a tool says that it takes nothing.
  const bool is_root = std::ranges::count(terms.schemas, &root_) > 0;
  bool invites = is_root ? declared.empty() : std::ranges::all_of(declared, &Json::empty);
  for (const Json* schema : terms.schemas) {
    const Json* own = member(*schema, "properties");
    const Json* rest = member(*schema, "additionalProperties");
    // It would have to say which keys are additional.
    if (member(*schema, "patternProperties") != nullptr) rest = nullptr;
    for (ObjectTerms::Property& property : object.properties) {
      spend(own != nullptr ? own->size() : 1);
      const Json* value =
          own != nullptr && own->contains(property.name) ? &(*own)[property.name] : rest;
      if (value != nullptr && value == rest && *rest == false && property.is_required &&
          !strictness_.is_strict && terms.settled.empty()) {
        skip("additionalProperties");
      } else if (value != nullptr) {
        property.value = with(std::move(property.value), *value);
      }
    }
    if (rest != nullptr) others = with(std::move(others), *rest);
    invites = invites || rest != nullptr;
  }
  if (invites && !others.is_impossible) object.others = std::move(others);
  object.tolerates_others = !invites && !has(terms, "maxProperties");
  return object;
}

size_t SchemaReader::listed_items(const Terms& terms) const {
  size_t count = 0;
  for (const Json* schema : terms.schemas) {
    if (const Json* list = tuple_of(*schema)) count = std::max(count, list->size());
  }
  return count;
}

Terms SchemaReader::item(const Terms& terms, size_t index) {
  Terms item;
  for (const Json* schema : terms.schemas) {
    const Json* list = tuple_of(*schema);
    const Json* value = member(*schema, "items");
    if (value != nullptr && value->is_array()) value = member(*schema, "additionalItems");
    if (list != nullptr && index < list->size()) value = &(*list)[index];
    if (value != nullptr) item = with(std::move(item), *value);
  }
  return item;
}

}  // namespace tenon::grammar
