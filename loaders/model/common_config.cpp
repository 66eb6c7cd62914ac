#include "loaders/model/common_config.hpp"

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
}

void check_heads(const HeadConfig& own, bool rotary, std::string_view source) {
  if (own.heads % own.kv_heads != 0) {
    fail(ErrorKind::invalid_file, "{}: {} query heads do not divide among {} key and value heads",
         source, own.heads, own.kv_heads);
  }
  if (rotary) check_rope(own.rope, own.head_dim, source);
}

}  // namespace

std::vector<ConfigReader::Unsupported> not_honoured(
    const ConfigReader& settings, std::span<const ConfigReader::Unsupported> unsupported) {
  std::vector<ConfigReader::Unsupported> left(unsupported.begin(), unsupported.end());
  std::erase_if(left, [&](const auto& setting) { return settings.was_read(setting.key); });
  return left;
}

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

void make_bidirectional(const ConfigReader& settings, std::string_view key, ModelConfig& model) {
  if (!model.embedding) {
    settings.refuse(key,
                    "there is no support for bidirectional attention, except in an embedding "
                    "model that names its pooling");
  }
  const auto slides = [](uint32_t window) { return window > 0; };
  if (std::ranges::any_of(model.windows, slides) || !model.recurrent.empty()) {
    settings.refuse(key,
                    "there is no support for bidirectional attention with sliding windows or "
                    "recurrent layers");
  }
  model.is_encoder = true;
}

void finish_config(ModelConfig& config, bool rotary, std::string_view source) {
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    check_heads(config.heads_of(layer), rotary, source);
  }

  if (config.sliding && !config.rope.long_divisors.empty() &&
      !config.sliding->rope.long_divisors.empty() &&
      config.sliding->rope.original_context != config.rope.original_context) {
    fail(ErrorKind::unsupported,
         "{}: there is no support for LongRoPE whose original_max_position_embeddings differs by "
         "layer",
         source);
  }

  // Qwen's model cards have users add YaRN and leave max_position_embeddings as it was.
  if (config.rope.scaling == RopeConfig::Scaling::yarn) {
    const double stretched = config.rope.factor * config.rope.original_context;
    config.context =
        static_cast<uint32_t>(std::clamp<double>(stretched, config.context, max_positions));
  }
}

}  // namespace tenon
