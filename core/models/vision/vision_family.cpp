#include "core/models/vision/vision_family.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/format.h>

#include "core/models/vision/tower_builder.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// For the estimate of an encoder's memory. A larger image takes more, for as long as it runs.
constexpr uint64_t usual_patches = 4096;

uint64_t estimate_bytes(const Checkpoint& encoder, uint64_t patches) {
  const ModelConfig& c = encoder.config;
  uint64_t bytes =
      patches * sizeof(float) * (8 * uint64_t{c.hidden} + 3 * uint64_t{c.feed_forward});
  for (const auto& [role, tensor] : encoder.tensors) bytes += tensor.bytes();
  return bytes;
}

}  // namespace

std::span<const VisionFamily> vision_families() {
  static const std::array families{idefics3_vision(),       gemma3_vision(),  gemma4_vision(),
                                   gemma4_unified_vision(), pixtral_vision(), qwen3_vl_vision()};
  return families;
}

const VisionFamily& vision_family_of(const ModelConfig& encoder) {
  const auto found = std::ranges::find(vision_families(), encoder.family, &VisionFamily::name);
  if (found == vision_families().end()) {
    fail(ErrorKind::internal, "{} is no family of vision encoders", encoder.family);
  }
  return *found;
}

Program build_encoder(const Checkpoint& encoder, const char* cache_format) {
  TowerBuilder b(encoder, cache_format);
  return b.finish([&] {
    size_t index = 0;
    for (const Operand features : vision_family_of(encoder.config).build(b)) {
      b.program.add_output(fmt::format("features.{}", index++), features.value);
    }
  });
}

void attach_encoder(const Checkpoint& encoder, ModelConfig& decoder) {
  const VisionFamily& family = vision_family_of(encoder.config);
  const VisionConfig& c = vision_of(encoder.config);
  if (std::ranges::count(family.decoders, decoder.family) == 0 || decoder.embedding) {
    fail(ErrorKind::invalid_argument,
         "{} holds a {} encoder, which goes with a {} model that generates, and not with this one",
         encoder.source, family.name, fmt::join(family.decoders, " or "));
  }
  if (c.image_size < c.patch && family.positions == Positions::grid) {
    fail(ErrorKind::invalid_file, "{}: its image_size is less than a patch", encoder.source);
  }
  std::ignore = build_encoder(encoder, TENON_STATE_KV_F16);  // It checks every shape.

  const Extent square{c.token_side() * 1024, c.token_side() * 1024};
  const Tiling largest = family.tile(c, square);
  const uint64_t tokens = c.tokens_of(largest.tile()).area();
  if (tokens == 0)
    fail(ErrorKind::invalid_file, "{}: its tiles are less than a token", encoder.source);
  if (tokens * largest.count() > c.max_tokens) {
    fail(ErrorKind::invalid_argument, "max_image_tokens is {}, but {} needs {} for an image",
         c.max_tokens, encoder.source, tokens * largest.count());
  }
  ImageInput& images = decoder.images;
  images.is_enabled = true;
  images.deepstack_layers = static_cast<uint32_t>(c.deepstack.size());
  images.encoder_bytes =
      estimate_bytes(encoder, std::min(tokens * c.merge * c.merge, usual_patches));
  if (images.two_way == ImageInput::TwoWay::nowhere) return;
  const uint64_t budget =
      std::max(c.max_pixels, c.video_max_pixels) / c.token_side() / c.token_side();
  images.two_way_rows =
      static_cast<uint32_t>(std::max(tokens, std::min<uint64_t>(budget, c.max_tokens)));
}

ConfigFields tower_fields(const TowerDefaults& defaults, Filter filter) {
  using C = ModelConfig;
  return {
      {&C::layers, {"num_hidden_layers", defaults.layers}, {"block_count"}, {0, max_layers}},
      {&C::hidden, {"hidden_size", defaults.hidden}, {"embedding_length"}, valid_width},
      {&C::feed_forward,
       {"intermediate_size", defaults.feed_forward},
       {"feed_forward_length"},
       {0, max_width}},
      {&C::heads,
       {"num_attention_heads", defaults.heads},
       {"attention.head_count"},
       {0, max_heads}},
      {&C::activation, {"hidden_act", "gelu_pytorch_tanh"}, derived},
      layer_norm_epsilon_field({"layer_norm_eps", 1e-6}),
      {&VisionConfig::patch, {"patch_size", defaults.patch}, {"patch_size"}, valid_patch},
      {&VisionConfig::image_size, {"image_size", 224}, {"image_size"}, valid_edge},
      {&VisionConfig::filter, derived, {"resample", static_cast<int>(filter)}, {1, 3}},
  };
}

uint32_t read_size(const ConfigSource& processor, std::string_view object, std::string_view key,
                   const ValidRange& range) {
  const auto sizes = processor.section(object);
  if (!sizes) processor.reject(object, "an object");
  return sizes->required_integer(key, range.min, range.max);
}

Tiling tile_within_limit(const VisionConfig& c, const std::function<Tiling(uint32_t edge)>& tile) {
  const uint32_t step = c.token_side();
  for (uint32_t edge = c.longest_edge;; edge = (edge - 1) / step * step) {
    Tiling tiling = tile(edge);
    if (edge <= step || c.tokens_of(tiling.tile()).area() * tiling.count() <= c.max_tokens) {
      return tiling;
    }
  }
}

}  // namespace tenon
