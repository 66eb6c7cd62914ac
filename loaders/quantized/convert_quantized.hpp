#pragma once

#include <filesystem>
#include <vector>

#include "core/support/log.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// Fails as `convert_quantized` would on the folder's settings. It needs no weights.
void require_supported_quantization(const std::filesystem::path& folder);

/// Replaces the codes, scales and zero points of each quantized module by one converted tensor,
/// which has the name of the matrix that was quantized, and exactly the values that they define.
/// Other tensors pass through. The folder's config.json, or else its hf_quant_config.json, says
/// how to read them. A matrix in NVFP4 comes with a ".scale" that multiplies it.
///
/// Shapes and types are checked now. Rows are put together when they are read.
std::vector<StoredTensor> convert_quantized(std::vector<StoredTensor> tensors,
                                            const std::filesystem::path& folder, const Log& log);

}  // namespace tenon
