// The part of a SchemaCompiler that writes arrays.

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/text/grammar/schema.hpp"

namespace tenon::grammar {
namespace {

using Json = OrderedJson;

constexpr size_t most_values = Grammar::max_unordered_members;

/// The integers between a range's bounds, unless they may be too many.
std::optional<std::vector<Json>> few_integers(const NumberRange& range) {
  constexpr size_t most_digits = 15;
  if (!range.low || !range.high) return std::nullopt;
  if (std::max(range.low->whole.size(), range.high->whole.size()) > most_digits)
    return std::nullopt;
  const auto whole = [](const Bound& bound) {
    return std::stoll(bound.whole) * (bound.is_negative ? -1 : 1);
  };
  const int64_t first = whole(*range.low);
  const int64_t last = whole(*range.high);
  if (last - first > static_cast<int64_t>(most_values) + 1) return std::nullopt;
  std::vector<Json> integers;
  for (int64_t value = first; value <= last; ++value) integers.emplace_back(value);
  return integers;
}

}  // namespace

/// Adds each value that the terms allow to `values`, once. False if there may be too many.
bool SchemaCompiler::list_values(const Terms& terms, std::vector<Json>& values, size_t depth) {
  constexpr size_t max_depth = 4;
  const auto add = [&](const Json& value) {
    if (std::count(values.begin(), values.end(), value) == 0) values.push_back(value);
    return values.size() <= most_values;
  };
  if (reader_.is_nullable(terms) && !add(nullptr)) return false;
  if (const auto all = alternatives(terms)) {
    return depth < max_depth &&
           std::ranges::all_of(
               *all, [&](const Terms& chosen) { return list_values(chosen, values, depth + 1); });
  }
  skip_any(terms, {"not", "if", "$dynamicRef", "$recursiveRef"});
  const Types allowed = reader_.allowed_types(terms);
  const auto offer = [&](const Json& value) {
    return (type_of(value) & allowed) == 0 || !admits(terms, value) || add(value);
  };
  if (const auto listed = reader_.values(terms)) {
    return !reader_.drops_misfits(terms, *listed) &&
           std::ranges::all_of(*listed, [&](const Json* value) { return offer(*value); });
  }
  if ((allowed & ~(types::null | types::boolean | types::integer)) != 0) return false;
  if ((allowed & types::integer) != 0) {
    const auto integers = few_integers(reader_.range(terms, allowed));
    if (!integers || !std::ranges::all_of(*integers, offer)) return false;
  }
  return offer(nullptr) && offer(true) && offer(false);
}

/// No grammar can remember any item, but it can tick off those of a short list.
std::optional<Rule> SchemaCompiler::unique_items(const Terms& terms, Counts count,
                                                 Notation& notation) {
  std::vector<Json> values;
  if (reader_.listed_items(terms) > 0 || !list_values(reader_.item(terms, 0), values)) {
    reader_.skip("uniqueItems",
                 fmt::format("needs items that are among at most {} values", most_values));
    return std::nullopt;
  }
  std::vector<Rule> items;
  items.reserve(values.size());
  for (const Json& value : values) items.push_back(constant(value, notation));
  return g_.subset(items, notation.separator(), count);
}

Rule SchemaCompiler::array(const Terms& terms, Notation& notation) {
  skip_any(terms, {"contains", "unevaluatedItems"});
  const auto [min, max] = reader_.counts(terms, "minItems", "maxItems");
  if (min > max) return Grammar::never;
  const auto is_set = [](const Json* is_unique) { return *is_unique != false; };
  if (max > 1 && std::ranges::any_of(reader_.each(terms, "uniqueItems"), is_set)) {
    if (const auto items = unique_items(terms, {min, max}, notation)) return notation.array(*items);
  }
  const auto item = [&](size_t index) {
    return g_.sequence({index > 0 ? notation.separator() : Grammar::nothing,
                        value(reader_.item(terms, index), types::all, notation)});
  };
  // The first item differs from the rest even in a list, by its comma.
  const auto listed = static_cast<uint32_t>(
      std::min<size_t>(std::max<size_t>(reader_.listed_items(terms), 1), max));
  Rule rest =
      g_.repeat(item(listed), {min - std::min(min, listed), max == unbounded ? max : max - listed});
  for (uint32_t index = listed; index-- > 0;) {
    rest = g_.sequence({item(index), rest});
    if (index >= min) rest = g_.optional(rest);
  }
  return notation.array(rest);
}

}  // namespace tenon::grammar
