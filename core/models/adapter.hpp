#pragma once

#include <map>
#include <string>

#include "core/graph/tensor.hpp"

namespace tenon {

/// A LoRA adapter. It is never merged: the product `W x` of each target becomes
/// `W x + up (down x)`, for the rows that choose the adapter.
struct Adapter {
  /// Both are f32, and in the order of the base matrix's own rows and columns.
  struct Factors {
    Tensor down;  ///< A: one row per rank, one column per input.
    Tensor up;    ///< B: one row per output, one column per rank. Holds the adapter's scale.
  };

  std::string name;    ///< What requests call it.
  std::string source;  ///< The file or folder, for messages.

  /// By the role of the matrix in a Checkpoint, without ".weight": "layers.3.query". The target
  /// "head" adapts the logits alone, even if the head is tied to the embedding. Ranks may differ.
  std::map<std::string, Factors, std::less<>> targets;
};

}  // namespace tenon
