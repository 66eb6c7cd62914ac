#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/graph/tensor.hpp"
#include "core/models/adapter.hpp"
#include "core/models/model_config.hpp"

namespace tenon {

/// A model as a loader hands it over: nothing is read but its headers.
///
/// Tensors are keyed by a role, followed by ".weight" or ".bias". The families name the roles, and
/// most have these:
///
///     token_embedding  final_norm  head (absent when tied to the embedding)
///     layers.N.attention_norm  .query  .key  .value  .attention_output
///     layers.N.ffn_norm  .gate  .up  .down
///
/// A matrix may also have a ".scale" of one element, which multiplies its weights. A stack may have
/// one for each of its matrices.
///
/// Matrices that the file fuses stay fused, under a role such as "qkv" or "gate_up". Experts are
/// "layers.N.experts.E.gate" and so on, or stacked as "layers.N.experts.gate".
struct Checkpoint {
  std::string source;  ///< The file or folder, for messages.
  ModelConfig config;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::vector<Adapter> adapters;  ///< A sequence names one by its index plus 1.

  /// See outliers.hpp. Calibration switches it off, since it reads each matrix's whole input.
  bool splits_outliers = true;
};

}  // namespace tenon
