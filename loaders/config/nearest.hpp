#pragma once

#include <span>
#include <string_view>

namespace tenon {

/// The fewest insertions, deletions and replacements that turn one into the other, case aside.
size_t edit_distance(std::string_view a, std::string_view b);

/// The choice that `word` is most likely a slip for, or "" if there are no choices. Dotted keys are
/// also compared by their last parts, which finds a key that was written in the wrong table.
std::string_view nearest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace tenon
