#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "matmul/weight_arena.hpp"

namespace tenon::cpu {

/// The memory of a matrix, as strips of a few rows. Each NUMA node holds consecutive strips, in
/// proportion to its threads.
class Strips {
 public:
  struct Run {
    uint32_t first = 0;
    uint32_t count = 0;
    uint32_t threads = 1;
    std::shared_ptr<std::byte> memory;
  };

  Strips(uint32_t count, size_t strip_bytes, WeightArena& arena);

  /// Borrowed strips lie wherever the system has put them, and count as the first node's.
  Strips(uint32_t count, size_t strip_bytes, const std::byte* borrowed);

  Strips(uint32_t /*count*/, size_t /*strip_bytes*/, const Strips& shared) : Strips(shared) {}

  size_t strip_bytes() const { return strip_bytes_; }

  uint32_t count_on(uint32_t numa_node) const {
    return numa_node < runs_.size() ? runs_[numa_node].count : 0;
  }

  /// The strips on a NUMA node, which must have some.
  const Run& on(uint32_t numa_node) const { return runs_[numa_node]; }

  std::byte* operator[](uint32_t strip) const {
    const Run* run = runs_.data();
    while (strip >= run->first + run->count) ++run;
    return run->memory.get() + (strip - run->first) * strip_bytes_;
  }

 private:
  size_t strip_bytes_;
  std::vector<Run> runs_;
};

inline Strips::Strips(uint32_t count, size_t strip_bytes, WeightArena& arena)
    : strip_bytes_(strip_bytes) {
  const tenon_host& host = arena.host();
  const auto strip_of = [&](uint64_t member) {
    return static_cast<uint32_t>(member * count / host.thread_count);
  };
  for (uint32_t node = 0; node < host.numa_node_count; ++node) {
    const plugin::Members members = plugin::members_on(host, node);
    Run& run = runs_.emplace_back();
    run.first = strip_of(members.begin);
    run.count = strip_of(members.end) - run.first;
    run.threads = members.count();
    if (run.count > 0) run.memory = arena.allocate(run.count * strip_bytes, node);
  }
}

inline Strips::Strips(uint32_t count, size_t strip_bytes, const std::byte* borrowed)
    : strip_bytes_(strip_bytes),
      runs_{{.count = count,
             .memory = {std::shared_ptr<void>(), const_cast<std::byte*>(borrowed)}}} {}

}  // namespace tenon::cpu
