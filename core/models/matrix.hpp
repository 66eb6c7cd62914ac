#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/tensor.hpp"
#include "core/models/adapter.hpp"
#include "core/models/shuffle.hpp"

namespace tenon {

/// A linear layer's weight with its bias and LoRA factors, so that all are sliced by output
/// together. Slicing reads nothing.
struct Matrix {
  std::string role;  ///< Names its nodes.
  Tensor weight;
  std::optional<Tensor> bias;  ///< As a column.

  /// For each of the checkpoint's adapters. Empty if none has this target.
  std::vector<std::optional<Adapter::Factors>> adapters;

  float scale = 1;  ///< Multiplies the weight and the bias, but not the adapters.

  Matrix outputs(uint32_t first, uint32_t count) const;

  Matrix with_outputs_shuffled(const Shuffle& shuffle) const;

  /// For any choice of `count` outputs.
  Matrix gather_outputs(uint32_t count,
                        const std::function<uint64_t(uint64_t output)>& source_of) const;

  /// The first (0) or the second (1) of two matrices that are interleaved in runs of `run` outputs.
  Matrix deinterleave(uint32_t which, uint32_t run) const;
};

/// The values of an f32 tensor, in rows of another length.
Tensor reshaped(const Tensor& tensor, uint32_t columns);

}  // namespace tenon
