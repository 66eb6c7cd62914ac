#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/models/config_source.hpp"
#include "core/models/model_config.hpp"

namespace tenon {

/// Which layers of a model type have something other than full attention, if its config.json has no
/// `layer_types` to say so.
struct LayerPattern {
  enum class Type { sliding_attention, linear_attention, conv };

  Type type = Type::sliding_attention;

  /// Null stands for every layer. `config` has its fields.
  bool (*includes)(const ConfigSource& file, const ModelConfig& config, uint32_t layer) = nullptr;

  std::string_view enabled_by;  ///< If not empty, a flag without which no layer has a window.
  std::string_view window_key = "sliding_window";  ///< If empty, no layer has a window.

  /// The family's own names in `layer_types`.
  std::string_view full_type = "full_attention";
  std::string_view sliding_type = "sliding_attention";
};

/// Whether `layer` is the last of a period, whose length is at `key`.
bool ends_period(const ConfigSource& file, std::string_view key, uint32_t layer);

/// Every layer slides but the last of each `sliding_window_pattern` layers.
LayerPattern interleaved_windows();

/// The layers that a GGUF key marks. It is a flag for each block, or a period whose last layer is
/// not marked. If it is absent or 0, all are marked.
std::vector<bool> read_layer_mask(const ConfigSource& file, std::string_view key);

/// GGUF's number of blocks: the model's layers, and after them any that draft further tokens (MTP).
uint32_t read_block_count(const ConfigSource& file);

}  // namespace tenon
