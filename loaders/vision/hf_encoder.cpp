// A vision encoder in a Hugging Face folder, with the settings of its processors.

#include <array>
#include <cmath>
#include <utility>

#include "core/support/error.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/quantized/convert_quantized.hpp"
#include "loaders/safetensors/safetensors.hpp"
#include "loaders/vision/encoder_names.hpp"
#include "loaders/vision/formats.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

const VisionFamily& match_wrapper(const ConfigReader& model) {
  std::vector<std::pair<std::string_view, const VisionFamily*>> all;
  for (const VisionFamily& family : vision_families()) {
    for (const std::string_view type : family.hf.model_types) all.emplace_back(type, &family);
  }
  return *choose(model, "model_type", model.required_text("model_type"), all,
                 [](const auto& entry) { return entry.first; })
              .second;
}

/// As in transformers, an object in processor_config.json wins over a file of its own.
std::optional<ConfigReader> read_processor(const fs::path& folder, std::string_view object,
                                           std::string_view file) {
  if (const fs::path whole = folder / "processor_config.json"; is_present(whole)) {
    if (auto nested = ConfigReader::from_json_file(whole).object(object)) return nested;
  }
  if (!is_present(folder / file)) return std::nullopt;
  return ConfigReader::from_json_file(folder / file);
}

void read_pixel_settings(const ConfigReader& images, VisionConfig& vision) {
  static constexpr auto unsupported = std::to_array<ConfigReader::Unsupported>({
      {"do_resize", "true", "images that are not resized"},
      {"do_rescale", "true", "levels that are not rescaled"},
      {"do_center_crop", "false", "cropping"},
  });
  images.refuse_any(unsupported);
  if (std::abs(images.number("rescale_factor", 0, 1).value_or(1.0 / 255) * 255 - 1) > 1e-4) {
    images.refuse("rescale_factor", "the only supported factor is 1/255");
  }
  vision.filter = images.required_integer("resample", 1, 3);
  if (images.flag("do_normalize") != false) vision.normalization = read_normalization(images);
}

void read_hf_settings(const fs::path& folder, ModelConfig& config) {
  const ConfigReader model = ConfigReader::from_json_file(folder / "config.json");
  const VisionFamily& family = match_wrapper(model);
  const ConfigReader encoder = model.object("vision_config").value_or(ConfigReader());
  config.family = family.name;
  for (const ConfigField& field : family.fields) read_field(encoder, field, field.hf, config);
  complete_heads(config);
  config.rope.theta = encoder.object("rope_parameters")
                          .value_or(encoder)
                          .number("rope_theta", min_theta, max_theta)
                          .value_or(family.usual_theta);

  const auto stated = read_processor(folder, "image_processor", "preprocessor_config.json");
  if (!stated) {
    fail(ErrorKind::not_found,
         "{} has no preprocessor_config.json, which says how to prepare images", folder.string());
  }
  const ConfigReader images = stated->with_defaults(family.hf.image_defaults);
  const ConfigReader videos =
      read_processor(folder, "video_processor", "video_preprocessor_config.json")
          .value_or(*stated)
          .with_defaults(family.hf.video_defaults);
  read_pixel_settings(images, config.own<VisionConfig>());
  family.hf.read({model, encoder, images, videos}, config);
}

/// A tensor that a shuffle does not fit is left for the graph's builder to refuse.
Tensor in_gguf_order(Tensor tensor, const Shuffles& shuffles) {
  const bool fits = shuffles.outputs.fits(tensor.rows == 1 ? tensor.columns : tensor.rows) &&
                    shuffles.inputs.fits(tensor.columns);
  return fits ? with_shuffles(std::move(tensor), shuffles) : tensor;
}

}  // namespace

Checkpoint load_hf_encoder(const fs::path& folder, ModelConfig config) {
  read_hf_settings(folder, config);
  Checkpoint encoder{folder.string(), std::move(config)};
  const NamingScheme naming = hf_encoder_naming(encoder.config);
  std::vector<StoredTensor> stored = read_safetensors_folder(folder);
  std::erase_if(stored, [&](const StoredTensor& tensor) { return is_spare(tensor.name, naming); });
  if (stored.empty()) {
    fail(ErrorKind::not_found, "{} has only the weights of its language model", encoder.source);
  }
  stored = convert_quantized(std::move(stored), folder, {});
  for (auto& [key, tensor] : assign_encoder_roles(std::move(stored), naming, encoder.source)) {
    const size_t dot = key.rfind('.');
    const auto [role, shuffles] = EncoderRole(key.substr(0, dot), encoder.config);
    encoder.tensors.emplace(role + key.substr(dot), in_gguf_order(std::move(tensor), shuffles));
  }
  if (const auto hook = vision_family_of(encoder.config).hf.after_tensors) hook(encoder);
  return encoder;
}

}  // namespace tenon
