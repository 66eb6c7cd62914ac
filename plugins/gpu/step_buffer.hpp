#pragma once

#include <cstdint>
#include <vector>

#include "memory.hpp"

namespace tenon::gpu {

/// The device's copy of the current step, as kernels/step.hpp lays it out. Its plans share it.
class StepBuffer {
 public:
  explicit StepBuffer(Memory& memory) : memory_(memory) {}

  /// `groups` is the number of page groups, from 0, whose tables a plan reads.
  static uint64_t measure(const tenon_limits& limits, uint32_t groups);
  void reserve(const tenon_limits& limits, uint32_t groups);

  /// Uploads the step in one copy, unless the device has it already.
  void upload(const tenon_step& step);

  /// Forces the next upload: after an error, the last one may not have arrived.
  void forget() { uploaded_.clear(); }

  const Allocation& allocation() const { return allocation_; }

 private:
  Memory& memory_;
  Allocation allocation_;
  uint32_t groups_ = 0;
  std::vector<uint32_t> words_;
  std::vector<uint32_t> uploaded_;
};

}  // namespace tenon::gpu
