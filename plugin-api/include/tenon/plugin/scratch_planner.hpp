#pragma once

#include <algorithm>
#include <cstddef>
#include <map>

namespace tenon::plugin {

/// A first-fit allocator for temporaries in one arena, which reuses the space of those released. It
/// only computes offsets, so it serves any kind of memory.
class ScratchPlanner {
 public:
  static constexpr size_t alignment = 64;

  /// The offset of the lowest gap that holds `bytes`.
  size_t allocate(size_t bytes) {
    bytes = std::max((bytes + alignment - 1) / alignment * alignment, alignment);
    size_t offset = 0;
    for (const auto& [begin, end] : live_) {
      if (begin - offset >= bytes) break;
      offset = end;
    }
    live_.emplace(offset, offset + bytes);
    peak_ = std::max(peak_, offset + bytes);
    return offset;
  }

  void release(size_t offset) { live_.erase(offset); }

  /// The size of the block that all the allocations so far need.
  size_t peak() const { return peak_; }

 private:
  std::map<size_t, size_t> live_;  ///< From begin to end.
  size_t peak_ = 0;
};

}  // namespace tenon::plugin
