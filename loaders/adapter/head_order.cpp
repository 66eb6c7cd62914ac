#include "loaders/adapter/head_order.hpp"

#include <utility>

namespace tenon {
namespace {

/// From Hugging Face's order to GGUF's, which interleaves a head's two halves.
Shuffles pair_halves(std::string_view role, const ModelConfig& config) {
  if (!role.ends_with(".query") && !role.ends_with(".key")) return {};
  return {.outputs = {.height = 2, .width = config.head_dim / 2}};
}

/// From Hugging Face's order to GGUF's, where the first value head of every key head comes first.
Shuffles tile_value_heads(std::string_view role, const DeltaConfig& delta) {
  if (delta.key_heads == 0) return {};
  const auto heads = [&](uint64_t first, uint64_t run) {
    return Shuffle{first, delta.key_heads, delta.value_heads / delta.key_heads, run};
  };
  const uint64_t queries_and_keys = uint64_t{2} * delta.key_heads * delta.key_dim;
  if (role.ends_with(".delta_qkv")) return {.outputs = heads(queries_and_keys, delta.value_dim)};
  if (role.ends_with(".delta_gate")) return {.outputs = heads(0, delta.value_dim)};
  if (role.ends_with(".delta_output")) return {.inputs = heads(0, delta.value_dim)};
  if (role.ends_with(".delta_alpha") || role.ends_with(".delta_beta")) {
    return {.outputs = heads(0, 1)};
  }
  return {};
}

Shuffles reversed(Shuffles shuffles) {
  std::swap(shuffles.outputs.height, shuffles.outputs.width);
  std::swap(shuffles.inputs.height, shuffles.inputs.width);
  return shuffles;
}

}  // namespace

uint64_t Shuffle::source_of(uint64_t index) const {
  if (changes_nothing() || index < first) return index;
  const uint64_t cell = (index - first) / run % (height * width);
  const uint64_t source_cell = cell % height * width + cell / height;
  return index - cell * run + source_cell * run;
}

Shuffles shuffles_for(std::string_view role, HeadOrder adapter, const ModelConfig& base) {
  const bool of_delta_net = role.find(".delta_") != std::string_view::npos;
  const bool in_base = of_delta_net ? base.delta.tiled : base.rope.adjacent_pairs;
  const bool in_adapter = of_delta_net ? adapter.tiled : adapter.adjacent_pairs;
  if (in_base == in_adapter) return {};
  const Shuffles to_gguf =
      of_delta_net ? tile_value_heads(role, base.delta) : pair_halves(role, base);
  return in_base ? to_gguf : reversed(to_gguf);
}

}  // namespace tenon
