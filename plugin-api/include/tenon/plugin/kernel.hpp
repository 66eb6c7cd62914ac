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

/// What one thread needs to do its part of one node.
struct Call {
  const tenon_step& step;
  const tenon_team& team;
  std::span<const Rows> inputs;
  std::span<const Rows> outputs;
  std::byte* workspace;  ///< Shared by the team, aligned to 64 bytes, undefined at the start.
  std::atomic<uint32_t>& claimed;

  /// This thread's part of `count` items, split evenly.
  auto share(uint32_t count) const {
    const auto edge = [&](uint64_t member) {
      return static_cast<uint32_t>(member * count / team.count);
    };
    return std::views::iota(edge(team.index), edge(team.index + 1));
  }

  /// Hands out 0, 1, 2 and so on across the team, so that faster threads take more of the work.
  uint32_t claim() const { return claimed.fetch_add(1, std::memory_order_relaxed); }

  void barrier() const { team.barrier(&team); }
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
