#include "host/server/base/members.hpp"

#include <algorithm>
#include <utility>

#include "host/server/base/near_miss.hpp"
#include "loaders/config/nearest.hpp"

namespace tenon::server {

Members::Members(Field object) : object_(std::move(object)) {
  if (!object_.is_object()) object_.reject("an object");
}

bool Members::is_known(std::string_view key) const {
  return std::ranges::find(known_, key) != known_.end() ||
         std::ranges::find(refused_, key) != refused_.end();
}

Field Members::take(std::string_view key) {
  known_.push_back(key);
  return object_.member(key);
}

Field Members::take_refused(std::string_view key) {
  refused_.push_back(key);
  return object_.member(key);
}

void Members::expect_off(std::string_view key, Keys off) {
  if (is_known(key)) return;
  const Field field = take_refused(key);
  if (field && std::ranges::none_of(off, [&](auto json) { return field.equals(json); })) {
    field.reject_as_unsupported();
  }
}

void Members::ignore(Keys keys) { known_.insert(known_.end(), keys); }

void Members::ignore_hints(Keys keys) {
  for (const std::string_view key : keys) {
    if (const Field field = take(key)) field.report_as_ignored();
  }
}

void Members::finish() const {
  for (const std::string_view key : object_.keys()) {
    if (is_known(key)) continue;
    const Field field = object_.member(key);
    // A field that every message repeats is compared with the known names only once.
    if (!field || !field.report_as_ignored()) continue;
    if (std::ranges::any_of(refused_, [&](auto refused) { return is_same_name(key, refused); })) {
      field.reject_as_unsupported();
    }
    std::vector<std::string_view> candidates = known_;
    std::erase_if(candidates, [&](std::string_view known) { return !is_near_miss(key, known); });
    if (!candidates.empty()) field.reject_as_misspelling(nearest(key, candidates));
  }
}

}  // namespace tenon::server
