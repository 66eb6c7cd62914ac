// A vision encoder in an mmproj file.

#include <utility>

#include "core/support/error.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/vision/encoder_names.hpp"
#include "loaders/vision/formats.hpp"

namespace tenon {
namespace {

/// A file that also has an audio encoder has a type for each.
const VisionFamily& match_projector(const ConfigReader& clip) {
  const std::string_view key =
      clip.has("vision.projector_type") ? "vision.projector_type" : "projector_type";
  std::vector<const VisionFamily*> all;
  for (const VisionFamily& family : vision_families()) all.push_back(&family);
  return *choose(clip, key, clip.required_text(key), all,
                 [](const VisionFamily* family) { return family->gguf.projector_type; });
}

void read_gguf_settings(const GgufMetadata& metadata, ModelConfig& config) {
  if (metadata.find<std::string_view>("general.architecture") != "clip") {
    fail(ErrorKind::invalid_argument,
         "{} is not an mmproj file: its general.architecture is not clip", metadata.source());
  }
  const ConfigReader clip = ConfigReader::from_gguf(metadata, "clip.");
  const ConfigReader settings = ConfigReader::from_gguf(metadata, "clip.vision.");
  const VisionFamily& family = match_projector(clip);
  config.family = family.name;
  for (const ConfigField& field : family.fields) read_field(settings, field, field.gguf, config);
  complete_heads(config);
  config.activation =
      clip.flag("use_silu") == true ? ModelConfig::Activation::silu : family.gguf.gelu;
  config.rope.theta =
      settings.number("rope.freq_base", min_theta, max_theta).value_or(family.usual_theta);
  config.own<VisionConfig>().normalization = read_normalization(settings);
  if (family.gguf.read != nullptr) family.gguf.read(settings, config);
}

/// Older converters wrote SigLIP's two MLP matrices under each other's names.
void correct_swapped_mlps(Checkpoint& encoder) {
  const ModelConfig& config = encoder.config;
  const auto find = [&](uint32_t layer, std::string_view part) {
    const auto found = encoder.tensors.find(fmt::format("layers.{}.{}", layer, part));
    return found != encoder.tensors.end() ? &found->second : nullptr;
  };
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const Tensor* up = find(layer, "up.weight");
    if (up == nullptr || up->columns == config.hidden) continue;
    for (const std::string_view ending : {"weight", "bias"}) {
      Tensor* first = find(layer, fmt::format("up.{}", ending));
      Tensor* second = find(layer, fmt::format("down.{}", ending));
      if (first != nullptr && second != nullptr) std::swap(*first, *second);
    }
  }
}

}  // namespace

Checkpoint load_gguf_encoder(const std::filesystem::path& path, ModelConfig config) {
  const GgufFile file(path);
  read_gguf_settings(file.metadata(), config);
  Checkpoint encoder{path.string(), std::move(config)};
  encoder.tensors = assign_encoder_roles({file.tensors().begin(), file.tensors().end()},
                                         gguf_encoder_naming(encoder.config), encoder.source);
  correct_swapped_mlps(encoder);
  return encoder;
}

}  // namespace tenon
