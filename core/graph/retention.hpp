#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/abi/pool.h>

namespace tenon {

inline constexpr uint32_t page_tokens = TENON_PAGE_TOKENS;
inline constexpr uint32_t no_page = TENON_NO_PAGE;

/// The most KV cache groups, each with its own Retention, in one model.
inline constexpr size_t max_page_groups = 4;

constexpr size_t pages_for(size_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// Which pages of a sequence's paged KV cache a layer still needs: all, a sliding window, or only
/// its latest recurrent state. Layers that agree form a KV cache group, with one block table.
struct Retention {
  uint32_t window = 0;     ///< The sliding window, with the row's own position; 0 for none.
  uint32_t leading = 0;    ///< Attention sinks: first positions, visible outside the window.
  bool recurrent = false;  ///< A page holds only the state after its last computed position.

  bool operator==(const Retention&) const = default;

  bool keeps_all() const { return window == 0 && !recurrent; }

  /// Whether continuing from `position` reads the existing content of this page.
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
