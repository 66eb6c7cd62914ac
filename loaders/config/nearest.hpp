// "Did you mean" suggestions. They are inline, since the server links no library of the loaders.
#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon {

/// The Levenshtein distance, ignoring letter case.
inline size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

/// The choice that `word` is most likely a typo of, or "" if there are no choices. Dotted keys are
/// also compared by their last parts, which finds a key that was written in the wrong table.
inline std::string_view nearest(std::string_view word, std::span<const std::string_view> choices) {
  // Relative to the length, or short choices would be near to everything.
  const auto difference = [](std::string_view a, std::string_view b) {
    return static_cast<double>(edit_distance(a, b)) /
           static_cast<double>(std::max({a.size(), b.size(), size_t{1}}));
  };
  const auto last_part = [](std::string_view key) { return key.substr(key.rfind('.') + 1); };
  const auto best = std::ranges::min_element(choices, {}, [&](std::string_view choice) {
    // The last part counts double, since a right name is often put in the wrong table.
    return 2 * difference(last_part(word), last_part(choice)) + difference(word, choice);
  });
  return best == choices.end() ? "" : *best;
}

}  // namespace tenon
