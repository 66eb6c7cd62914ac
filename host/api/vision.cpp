#include "host/api/vision.hpp"

#include "core/models/vision/vision_family.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "loaders/files/file.hpp"
#include "loaders/vision/load_encoder.hpp"

namespace tenon::library {
namespace {

std::filesystem::path locate_encoder(const VisionSettings& settings, bool may_find_mmproj,
                                     const std::filesystem::path& model) {
  if (settings.mode == VisionMode::off)
    fail(ErrorKind::invalid_argument, "the setting vision is off");
  if (!settings.mmproj.empty()) return settings.mmproj;
  std::filesystem::path found = find_encoder(model);
  if (is_folder(model) && found.empty()) fail(ErrorKind::not_found, "it has no vision encoder");
  if (found.empty()) {
    fail(
        ErrorKind::not_found,
        "it has no vision encoder. If one is published, as an mmproj file, `tenon pull` fetches it "
        "and --mmproj names it");
  }
  if (!is_folder(model) && !may_find_mmproj) {
    fail(ErrorKind::invalid_file, "{} is not pinned", found.string());
  }
  return found;
}

}  // namespace

void VisionSource::give_up(const Error& cause, ModelConfig& decoder, const Log& log) {
  if (is_required) fail(cause.kind(), "the model cannot take images: {}", cause.what());
  encoder.reset();
  why_not = cause.what();
  decoder.images = {.two_way = decoder.images.two_way,
                    .padding_token = decoder.images.padding_token,
                    .rope_sections = decoder.images.rope_sections};
  log.write(cause.kind() == ErrorKind::not_found ? LogLevel::debug : LogLevel::info,
            "the model takes no images: {}", why_not);
}

VisionSource open_vision(const Settings& settings, bool may_find_mmproj, Checkpoint& decoder,
                         const Log& log) {
  const auto& [mode, mmproj, max_image_tokens] = settings.vision;
  VisionSource source{.is_required = !mmproj.empty(), .preloads = mode == VisionMode::preload};
  try {
    const std::filesystem::path path =
        locate_encoder(settings.vision, may_find_mmproj, decoder.source);
    // A model without an encoder has none to preload, which suits a server of many models.
    source.is_required |= source.preloads;
    Checkpoint encoder = load_encoder(path, decoder.config);
    if (max_image_tokens > 0) encoder.config.own<VisionConfig>().max_tokens = max_image_tokens;
    for (const auto& [name, file] : settings.adapters) {
      encoder.adapters.push_back(load_encoder_adapter(name, file, encoder));
    }
    attach_encoder(encoder, decoder.config);
    source.encoder = std::move(encoder);
  } catch (const Error& error) {
    source.give_up(error, decoder.config, log);
  }
  return source;
}

}  // namespace tenon::library
