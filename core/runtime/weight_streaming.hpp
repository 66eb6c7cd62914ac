#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "core/graph/tensor.hpp"
#include "core/runtime/device.hpp"
#include "core/runtime/weight_mode.hpp"

namespace tenon {

/// Called on the loading thread with the bytes packed so far and in all. Returns false to cancel.
using LoadProgress = std::function<bool(uint64_t done, uint64_t total)>;

/// A zero-copy weight over the mapped tensor, which must outlive it. Null if the tensor has to be
/// packed. Reads none of it.
Owned<tenon_weight> borrow_weight(Device& device, const tenon_weight_desc& desc,
                                  const Tensor& tensor, WeightMode mode);

/// A tensor, and the device's weight that it goes into.
struct WeightTransfer {
  const Tensor* tensor = nullptr;
  const Device* device = nullptr;
  tenon_weight* weight = nullptr;
  uint32_t row_granule = 1;
};

/// Reads and packs the weights slab by slab on all the threads, so that the only whole copy of a
/// weight in memory is the device's.
void stream_weights(std::span<const WeightTransfer> transfers, ThreadPool& threads,
                    const LoadProgress& progress);

}  // namespace tenon
