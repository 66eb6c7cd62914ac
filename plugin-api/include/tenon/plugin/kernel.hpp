// One node's computation on the host's memory and threads. node_plan.hpp runs a list of these.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include <tenon/abi/backend.h>

namespace tenon::plugin {

/// A view of an f32 operand in this step.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;
  uint32_t columns = 0;
  uint32_t count = 0;

  float* operator[](size_t row) const { return data + row * stride; }
};

/// A work-stealing counter: how many items have been claimed from one thread's share.
struct alignas(64) Cursor {
  std::atomic<uint32_t> taken{0};
};

/// The threads [begin, end) of a team.
struct Members {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t count() const { return end - begin; }
};

inline Members members_on(const tenon_host& host, uint32_t numa_node) {
  const uint32_t* nodes = host.numa_nodes;
  const auto [begin, end] = std::equal_range(nodes, nodes + host.thread_count, numa_node);
  return {static_cast<uint32_t>(begin - nodes), static_cast<uint32_t>(end - nodes)};
}

/// The threads that `member` steals work from when its own is done: first on its NUMA node, then on
/// others. They are at doubling distances, since polling all of 64 would cost more than it saves.
inline std::vector<uint32_t> neighbours_of(const tenon_host& host, uint32_t member) {
  const Members near = members_on(host, host.numa_nodes[member]);
  std::vector<uint32_t> neighbours;
  for (uint32_t distance = 1; distance < near.count(); distance *= 2) {
    neighbours.push_back(near.begin + (member - near.begin + distance) % near.count());
  }
  const uint32_t far_count = host.thread_count - near.count();
  for (uint32_t distance = 0; distance < far_count; distance = 2 * distance + near.count()) {
    const uint32_t far = (member - near.begin + distance) % far_count;
    neighbours.push_back((near.end + far) % host.thread_count);
  }
  return neighbours;
}

/// What one thread needs to do its part of one node.
struct Call {
  const tenon_step& step;
  const tenon_team& team;
  std::span<const Rows> inputs;  ///< Each thread may have a copy of its own.
  std::span<const Rows> outputs;
  std::byte* workspace;  ///< Shared by the team, aligned to 64 bytes, undefined at the start.
  Cursor* cursors;       ///< One for each thread, at zero.
  std::span<const uint32_t> neighbours = {};

  /// Static scheduling: this thread's part of `count` items, split evenly.
  auto share(uint32_t count) const {
    return std::views::iota(share_begin(count, team.index), share_begin(count, team.index + 1));
  }

  /// A parallel for with work stealing: calls `body(item)` once for each item, across the team. A
  /// thread does its own share in order, then steals from its neighbours. Call rewind() before a
  /// second use.
  template <class Body>
  void distribute(uint32_t count, const Body& body) const {
    for (size_t turn = 0; turn <= neighbours.size(); ++turn) {
      const uint32_t owner = turn == 0 ? team.index : neighbours[turn - 1];
      const uint32_t begin = share_begin(count, owner);
      const uint32_t size = share_begin(count, owner + 1) - begin;
      std::atomic<uint32_t>& taken = cursors[owner].taken;
      while (size > 0 && taken.load(std::memory_order_relaxed) < size) {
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

  /// Runs on every thread of the team at once. Threads may meanwhile be in other kernels, if those
  /// share no value and no pool with this one.
  virtual void run(const Call& call) const noexcept = 0;
};

/// The columns [begin, end) of one output row.
struct RowPart {
  uint32_t row = 0;
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t columns() const { return end - begin; }
};

/// How the work on one row may be divided.
struct RowDivision {
  /// The equal pieces that a row falls into. A piece needs only its own columns of each input that
  /// is as wide as the output.
  uint32_t pieces = 1;

  /// Whether, in a step of one row, every thread should compute it redundantly to save a barrier.
  bool repeats = true;
};

/// A kernel without state, in which an output row needs only that row of the inputs. It leaves the
/// division of its work to the plan, which can then do without most barriers.
class RowKernel : public Kernel {
 public:
  explicit RowKernel(RowDivision division) : division_(division) {}

  const RowDivision& division() const { return division_; }

  /// `part` holds whole pieces. It may use neither the barrier nor the cursors.
  virtual void run_part(const Call& call, RowPart part) const noexcept = 0;

  /// Computes this thread's share, with each row cut into `pieces`.
  void run_share(const Call& call, uint32_t pieces) const noexcept {
    const Rows& y = call.outputs[0];
    const uint32_t width = y.columns / pieces;
    const uint64_t all = uint64_t{y.count} * pieces;
    const uint64_t end = (call.team.index + 1) * all / call.team.count;
    for (uint64_t at = call.team.index * all / call.team.count; at < end;) {
      const auto first = static_cast<uint32_t>(at % pieces);
      const auto count = static_cast<uint32_t>(std::min<uint64_t>(pieces - first, end - at));
      run_part(call, {static_cast<uint32_t>(at / pieces), first * width, (first + count) * width});
      at += count;
    }
  }

  void run(const Call& call) const noexcept final { run_share(call, division_.pieces); }

 private:
  RowDivision division_;
};

}  // namespace tenon::plugin
