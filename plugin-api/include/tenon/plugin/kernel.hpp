// One node's computation on the host's memory and threads. node_plan.hpp runs a list of these.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>

#include <tenon/abi/backend.h>

namespace tenon::plugin {

/// An f32 operand in this step.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;
  uint32_t columns = 0;
  uint32_t count = 0;

  float* operator[](size_t row) const { return data + row * stride; }
};

/// How many items have been taken from one thread's share.
struct alignas(64) Cursor {
  std::atomic<uint32_t> taken{0};
};

/// What one thread needs to do its part of one node.
struct Call {
  const tenon_step& step;
  const tenon_team& team;
  std::span<const Rows> inputs;
  std::span<const Rows> outputs;
  std::byte* workspace;  ///< Shared by the team, aligned to 64 bytes, undefined at the start.
  Cursor* cursors;       ///< One for each thread, at zero.

  /// This thread's part of `count` items, split evenly.
  auto share(uint32_t count) const {
    return std::views::iota(share_begin(count, team.index), share_begin(count, team.index + 1));
  }

  /// Calls `body(item)` once for each item, across the team. A thread goes through its own share in
  /// order, and then helps the slower ones with theirs. To call it again, rewind() first.
  template <class Body>
  void distribute(uint32_t count, const Body& body) const {
    for (uint32_t turn = 0; turn < team.count; ++turn) {
      const uint32_t owner = (team.index + turn) % team.count;
      const uint32_t begin = share_begin(count, owner);
      const uint32_t size = share_begin(count, owner + 1) - begin;
      std::atomic<uint32_t>& taken = cursors[owner].taken;
      while (taken.load(std::memory_order_relaxed) < size) {
        const uint32_t item = taken.fetch_add(1, std::memory_order_relaxed);
        if (item < size) body(begin + item);
      }
    }
  }

  /// Readies distribute() for another call. Every thread calls it, between two barriers.
  void rewind() const { cursors[team.index].taken.store(0, std::memory_order_relaxed); }

  void barrier() const { team.barrier(&team); }

  uint32_t share_begin(uint32_t count, uint64_t member) const {
    return static_cast<uint32_t>(member * count / team.count);
  }
};

class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  virtual size_t workspace_bytes() const { return 0; }

  /// Runs on every thread of the team at once. A barrier follows it.
  virtual void run(const Call& call) const noexcept = 0;
};

}  // namespace tenon::plugin
