// `oneOf` is `anyOf` where no two alternatives overlap. These are the proofs of that which real
// schemas need: by type, by value, and by a property that tells objects apart.

#include <algorithm>
#include <map>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text/grammar/schema_terms.hpp"

namespace tenon::grammar {

/// A further alternative could bring more types, or declare more properties.
bool SchemaReader::has_open_choices(const Terms& terms) const {
  const auto is_open = [&](const OrderedJson* list) { return !terms.settled.contains(list); };
  return std::ranges::any_of(each(terms, "anyOf"), is_open) ||
         std::ranges::any_of(each(terms, "oneOf"), is_open);
}

bool SchemaReader::list_different_strings(const std::vector<Terms>& all) const {
  std::set<std::string_view> seen;
  const auto is_new = [&](const OrderedJson* value) {
    return value->is_string() && seen.insert(value->get_ref<const std::string&>()).second;
  };
  return std::ranges::all_of(all, [&](const Terms& terms) {
    const auto listed = values(terms);
    return listed && std::ranges::all_of(*listed, is_new);
  });
}

bool SchemaReader::are_tagged(const std::vector<Terms>& alternatives) {
  if (list_different_strings(alternatives)) return true;
  std::map<std::string, std::vector<Terms>> required;
  for (const Terms& terms : alternatives) {
    if (written_types(terms) != types::object || values(terms) || has_open_choices(terms))
      return false;
    for (ObjectTerms::Property& property : object(terms).properties) {
      if (property.is_required) required[property.name].push_back(std::move(property.value));
    }
  }
  return std::ranges::any_of(required, [&](const auto& tag) {
    return tag.second.size() == alternatives.size() && list_different_strings(tag.second);
  });
}

bool SchemaReader::excludes(const Terms& written, const Terms& other, Assumptions& assumed,
                            size_t depth) {
  constexpr size_t max_depth = 2;
  const bool has_choices = has_open_choices(written);
  const Types common =
      (has_choices ? allowed_types(written) : written_types(written)) & allowed_types(other);
  if (common != (allowed_types(written) & allowed_types(other))) {
    assumed.typed_levels = std::max(assumed.typed_levels, depth + 1);
  }
  if (common == 0) return true;
  if (const auto own = values(written)) {
    const auto theirs = values(other);
    spend(own->size() * (theirs ? theirs->size() : 1));
    return std::ranges::none_of(*own, [&](const OrderedJson* value) {
      const auto is_same = [&](const OrderedJson* their) { return *their == *value; };
      return (type_of(*value) & common) != 0 && (!theirs || std::ranges::any_of(*theirs, is_same));
    });
  }
  if (common != types::object || depth == max_depth || has_choices) return false;
  const ObjectTerms own = object(written);
  // Each assumption shuts out some valid values, so the proof that needs the fewest is kept.
  const auto burden = [](const Assumptions& some) {
    return std::pair(some.typed_levels, some.absent_keys.size());
  };
  std::optional<Assumptions> best;
  for (const ObjectTerms::Property& theirs : object(other).properties) {
    spend(own.properties.size() + 10 * assumed.absent_keys.size());
    const ObjectTerms::Property* ours = own.find(theirs.name);
    Assumptions needed = assumed;
    if (ours == nullptr) needed.absent_keys.insert(theirs.name);
    const bool is_proof = ours == nullptr
                              ? theirs.is_required && !own.others
                              : (theirs.is_required || ours->is_required) &&
                                    excludes(ours->value, theirs.value, needed, depth + 1);
    if (!is_proof) continue;
    if (needed == assumed) return true;
    if (!best || burden(needed) < burden(*best)) best = std::move(needed);
  }
  if (best) assumed = std::move(*best);
  return best.has_value();
}

}  // namespace tenon::grammar
