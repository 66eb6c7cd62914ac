#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "loaders/metadata/config_reader.hpp"
#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/module.hpp"

namespace tenon {

/// A `quant_method`, with its settings read and checked.
struct Converter {
  /// Leaves alone a module that is not quantized. So the tensors say which modules were left out,
  /// and the config's lists of them, whose names drift from the file's, are not needed.
  std::function<void(Module&)> convert;

  std::vector<std::string_view> unapplied;  ///< Settings for activations or the cache.
};

// Each takes the `quantization_config`.
Converter awq_converter(const ConfigReader& settings);
Converter gptq_converter(const ConfigReader& settings);
Converter compressed_tensors_converter(const ConfigReader& settings);
Converter fp8_converter(const ConfigReader& settings);
Converter modelopt_converter(const ConfigReader& settings);
Converter mxfp4_converter(const ConfigReader& settings);

/// Converts a `weight` that is in FP8. With no `block`, it has one scale, or one for each row.
void convert_fp8_module(std::optional<ScaleBlock> block, Module& module);

/// Puts `part` into the module, from pairs of E2M1 codes and a power of two for each 32 of them.
/// The last size of `scales` counts a row's blocks.
void put_mxfp4(Module& module, std::string_view part, const StoredTensor& codes,
               const StoredTensor& scales);

/// Puts a "weight" into the module, and the "scale" that multiplies it.
void put_nvfp4(Module& module, const StoredTensor& codes, const StoredTensor& scales,
               const StoredTensor& factor, bool factor_divides);

/// The matrix of such codes and scales, without its factor.
Tensor nvfp4_matrix(const StoredTensor& codes, const StoredTensor& scales);

/// Converts Inkling's stacks of experts, if they are in NVFP4 or MXFP8. No setting describes those.
void convert_packed_experts(Module& module);

}  // namespace tenon
