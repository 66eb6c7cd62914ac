#include "core/models/layer_pattern.hpp"

#include "core/models/config_limits.hpp"

namespace tenon {

bool ends_period(const ConfigSource& file, std::string_view key, uint32_t layer) {
  return (layer + 1) % file.required_integer(key, 1, max_layers) == 0;
}

LayerPattern interleaved_windows() {
  return {.includes = [](const ConfigSource& file, const ModelConfig&, uint32_t layer) {
    return !ends_period(file, "sliding_window_pattern", layer);
  }};
}

std::vector<bool> read_layer_mask(const ConfigSource& file, std::string_view key) {
  const uint32_t blocks = read_block_count(file);
  if (file.is_list(key)) return *file.flags(key, blocks);
  std::vector<bool> marked(blocks, true);
  if (const uint32_t period = file.integer(key, 0, max_layers).value_or(0)) {
    for (uint32_t layer = period - 1; layer < blocks; layer += period) marked[layer] = false;
  }
  return marked;
}

uint32_t read_block_count(const ConfigSource& file) {
  return file.required_integer("block_count", 1, max_layers);
}

}  // namespace tenon
