#pragma once

#include <cstdint>
#include <string_view>

#include "core/models/layer_pattern.hpp"

// What the later Qwens inherit from Qwen2's config.

namespace tenon {

inline constexpr std::string_view qwen2_defaults = R"({
  "vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016,
  "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28})";

/// Whether `layer` is at or past `max_window_layers`.
bool is_upper_layer(const ConfigSource& file, const ModelConfig& config, uint32_t layer);

inline constexpr LayerPattern qwen2_windows{.includes = is_upper_layer,
                                            .enabled_by = "use_sliding_window"};

}  // namespace tenon
