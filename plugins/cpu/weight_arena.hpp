#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include <tenon/plugin/host_memory.hpp>

#include "vector.hpp"

namespace tenon::cpu {

/// Lays a device's matrices side by side, so that thousands of small experts share huge pages and
/// a few mappings. A chunk goes back to the system with the last matrix in it.
class WeightArena {
 public:
  std::shared_ptr<std::byte> allocate(size_t bytes) {
    bytes = round_up(bytes, cache_line);
    std::shared_ptr<plugin::HostMemory> chunk = current_.lock();
    if (!chunk || bytes > chunk->size() - used_) {
      // Chunks grow with the model, so that a small one takes no huge page at all.
      const size_t size = std::max(bytes, std::min(total_, largest_chunk));
      chunk = std::make_shared<plugin::HostMemory>(size, plugin::HostMemory::Pages::huge);
      current_ = chunk;
      used_ = 0;
    }
    std::byte* start = chunk->data() + used_;
    used_ += bytes;
    total_ += bytes;
    return {chunk, start};
  }

 private:
  /// A chunk's end is never touched, and so wastes less than one huge page.
  static constexpr size_t largest_chunk = size_t{256} << 20;

  std::weak_ptr<plugin::HostMemory> current_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace tenon::cpu
