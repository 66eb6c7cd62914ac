#include "loaders/model/model_config.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace tenon {
namespace {

void check_rope(const RopeConfig& rope, uint32_t head_dim, std::string_view source) {
  if (rope.dimensions == 0 || rope.dimensions % 2 != 0 || rope.dimensions > head_dim) {
    fail(ErrorKind::invalid_file,
         "{}: RoPE must rotate an even number of a head's {} dimensions, not {}", source, head_dim,
         rope.dimensions);
  }
  const auto in_range = [](float value) { return value >= min_factor && value <= max_factor; };
  if (!rope.divisors.empty() && (rope.divisors.size() != rope.dimensions / 2 ||
                                 !std::ranges::all_of(rope.divisors, in_range))) {
    fail(ErrorKind::invalid_file, "{}: rope_freqs.weight must hold {} positive numbers", source,
         rope.dimensions / 2);
  }
}

}  // namespace

uint32_t default_head_dim(const ModelConfig& config, std::string_view source) {
  const uint32_t head_dim = config.hidden / config.heads;
  if (config.hidden % config.heads != 0 || head_dim > max_head_dim) {
    fail(ErrorKind::invalid_file,
         "{}: a hidden size of {} does not divide into {} heads of at most {} dimensions", source,
         config.hidden, config.heads, max_head_dim);
  }
  return head_dim;
}

double yarn_magnitude(double factor, double strength) {
  return factor <= 1 ? 1 : 1 + 0.1 * strength * std::log(factor);
}

void finish_config(ModelConfig& config, bool rotary, std::string_view source) {
  if (config.heads % config.kv_heads != 0) {
    fail(ErrorKind::invalid_file, "{}: {} query heads do not divide among {} key and value heads",
         source, config.heads, config.kv_heads);
  }
  if (rotary) check_rope(config.rope, config.head_dim, source);

  // Qwen's model cards have users add YaRN and leave max_position_embeddings as it was.
  if (config.rope.scaling == RopeConfig::Scaling::yarn) {
    const double stretched = config.rope.factor * config.rope.original_context;
    config.context =
        static_cast<uint32_t>(std::clamp<double>(stretched, config.context, max_positions));
  }
}

}  // namespace tenon
