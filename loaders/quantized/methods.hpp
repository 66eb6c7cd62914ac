#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "loaders/metadata/config_reader.hpp"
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
Converter mxfp4_converter(const ConfigReader& settings);

/// Puts `part` into the module, from pairs of E2M1 codes and a power of two for each 32 of them.
/// The last size of `scales` counts a row's blocks.
void put_mxfp4(Module& module, std::string_view part, const StoredTensor& codes,
               const StoredTensor& scales);

}  // namespace tenon
