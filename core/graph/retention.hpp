#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/abi/pool.h>

namespace tenon {

inline constexpr uint32_t page_tokens = TENON_PAGE_TOKENS;
inline constexpr uint32_t no_page = TENON_NO_PAGE;

/// The most kinds of retention in one model.
inline constexpr size_t max_page_groups = 4;

constexpr size_t pages_for(size_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// Which of a sequence's pages a layer goes on needing. Layers that agree on it form a group, and
/// share their page ids.
struct Retention {
  uint32_t window = 0;     ///< The latest positions that a row sees, its own included; 0 for all.
  uint32_t leading = 0;    ///< The first positions, which it sees whatever the window.
  bool recurrent = false;  ///< A page holds only the state after its last computed position.

  bool operator==(const Retention&) const = default;

  bool keeps_all() const { return window == 0 && !recurrent; }

  /// Whether going on from `position` reads what was computed into this page.
  bool reads(size_t page, size_t position) const {
    if (page >= pages_for(position)) return false;
    if (recurrent) return page + 1 == pages_for(position);
    return window == 0 || page * page_tokens < leading ||
           (page + 1) * page_tokens + window > position + 1;
  }

  /// Whether computing the positions [first, end) must write this page.
  bool writes(size_t page, size_t first, size_t end) const {
    return page < pages_for(end) && page >= (recurrent ? end - 1 : first) / page_tokens;
  }
};

}  // namespace tenon
