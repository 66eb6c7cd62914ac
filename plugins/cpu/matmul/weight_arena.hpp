#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <tenon/plugin/host_memory.hpp>
#include <tenon/plugin/kernel.hpp>

#include "vector.hpp"

namespace tenon::cpu {

/// A bump allocator for each NUMA node, so that thousands of small experts share huge pages and a
/// few mappings. A chunk is freed with the last matrix in it.
class WeightArena {
 public:
  explicit WeightArena(const tenon_host& host) : host_(host), nodes_(host.numa_node_count) {}

  const tenon_host& host() const { return host_; }

  std::shared_ptr<std::byte> allocate(size_t bytes, uint32_t numa_node) {
    auto& [current, used, total] = nodes_[numa_node];
    bytes = round_up(bytes, cache_line);
    std::shared_ptr<plugin::HostMemory> chunk = current.lock();
    if (!chunk || bytes > chunk->size() - used) {
      // Chunks grow with the model, so that a small one takes no huge page at all.
      const size_t size = std::max(bytes, std::min(total, largest_chunk));
      chunk = std::make_shared<plugin::HostMemory>(size, plugin::HostMemory::Pages::huge);
      host_.place_memory(&host_, chunk->data(), size, numa_node);
      current = chunk;
      used = 0;
    }
    std::byte* start = chunk->data() + used;
    used += bytes;
    total += bytes;
    return {chunk, start};
  }

 private:
  /// A chunk's end is never touched, and so wastes less than one huge page.
  static constexpr size_t largest_chunk = size_t{256} << 20;

  struct Node {
    std::weak_ptr<plugin::HostMemory> current;
    size_t used = 0;
    size_t total = 0;
  };

  const tenon_host& host_;
  std::vector<Node> nodes_;
};

}  // namespace tenon::cpu
