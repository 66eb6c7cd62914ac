#include "loaders/adapter/head_order.hpp"

#include <utility>

#include "core/models/family.hpp"

namespace tenon {
namespace {

bool is_rotated(std::string_view role) {
  return role.ends_with(".query") || role.ends_with(".key");
}

/// From Hugging Face's order to GGUF's, which interleaves a head's two halves.
Shuffles pair_halves(const ModelConfig& config) {
  return {.outputs = {.height = 2, .width = config.head_dim / 2}};
}

Shuffles reversed(Shuffles shuffles) {
  std::swap(shuffles.outputs.height, shuffles.outputs.width);
  std::swap(shuffles.inputs.height, shuffles.inputs.width);
  return shuffles;
}

}  // namespace

Shuffles shuffles_for(std::string_view role, HeadOrder from, const ModelConfig& base) {
  const auto toward = [](bool is_gguf, Shuffles to_gguf) {
    return is_gguf ? to_gguf : reversed(to_gguf);
  };
  if (is_rotated(role)) {
    if (from.adjacent_pairs == base.rope.adjacent_pairs) return {};
    return toward(base.rope.adjacent_pairs, pair_halves(base));
  }
  const auto reorder = family_of(base).gguf.reorder_heads;
  if (reorder == nullptr || from.has_gguf_head_order == base.has_gguf_head_order) return {};
  return toward(base.has_gguf_head_order, reorder(role, base));
}

}  // namespace tenon
