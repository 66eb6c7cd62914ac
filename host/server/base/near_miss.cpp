#include "host/server/base/near_miss.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/support/text.hpp"
#include "loaders/config/nearest.hpp"

namespace tenon::server {
namespace {

/// Other APIs' fields and common words that lie an edit or two from a field of ours, normalized.
constexpr auto names_in_their_own_right = std::to_array<std::string_view>(
    {"comment", "consent", "contact", "context", "date", "feed", "mode", "models", "next", "rule",
     "score", "state", "step", "story", "test", "time", "topn"});

std::string normalize(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '_' || c == '-'; });
  return letters;
}

}  // namespace

bool is_same_name(std::string_view given, std::string_view known) {
  return given.size() <= 2 * known.size() && normalize(given) == normalize(known);
}

bool is_near_miss(std::string_view given, std::string_view known) {
  if (given == known || given.size() > 2 * known.size()) return false;
  const std::string a = normalize(given);
  const std::string b = normalize(known);
  if (a != b && std::ranges::count(names_in_their_own_right, a) > 0) return false;
  // Short names lie close to unrelated words, so they get fewer edits.
  const size_t allowed = b.size() < 4 ? 0 : b.size() < 8 ? 1 : 2;
  const size_t edits = edit_distance(a, b);
  const bool is_transposition = edits == 2 && allowed > 0 && std::ranges::is_permutation(a, b);
  return edits <= allowed || is_transposition;
}

}  // namespace tenon::server
