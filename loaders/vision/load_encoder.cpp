#include "loaders/vision/load_encoder.hpp"

#include <algorithm>
#include <utility>

#include "loaders/model/stored_model.hpp"
#include "loaders/vision/formats.hpp"

namespace tenon {

std::filesystem::path find_encoder(const std::filesystem::path& gguf_file_or_folder) {
  const std::filesystem::path& path = gguf_file_or_folder;
  if (!is_folder(path)) return find_mmproj(path);
  return ConfigReader::from_json_file(path / "config.json").has("vision_config") ? path : "";
}

Checkpoint load_encoder(const std::filesystem::path& mmproj_file_or_folder,
                        const ModelConfig& decoder) {
  const std::filesystem::path& path = mmproj_file_or_folder;
  ModelConfig config{.is_encoder = true};
  config.own<VisionConfig>() = {.output = decoder.hidden, .output_epsilon = decoder.norm_epsilon};
  return is_folder(path) ? load_hf_encoder(path, std::move(config))
                         : load_gguf_encoder(path, std::move(config));
}

void complete_heads(ModelConfig& config) {
  if (config.kv_heads == 0) config.kv_heads = config.heads;
  if (config.head_dim == 0 && config.heads > 0) config.head_dim = config.hidden / config.heads;
}

Normalization read_normalization(const ConfigReader& settings) {
  Normalization made;
  if (const auto mean = settings.numbers("image_mean", Image::channels, -1, 1)) {
    std::ranges::copy(*mean, made.mean.begin());
  }
  if (const auto deviation =
          settings.numbers("image_std", Image::channels, min_factor, max_factor)) {
    std::ranges::copy(*deviation, made.deviation.begin());
  }
  return made;
}

decltype(Checkpoint::tensors) assign_encoder_roles(std::vector<StoredTensor> stored,
                                                   const NamingScheme& scheme,
                                                   std::string_view source) {
  for (StoredTensor& tensor : stored) {
    std::vector<uint64_t>& shape = tensor.shape;
    if (shape.empty()) shape = {1};
    if (shape.size() <= 2) continue;
    // Three axes are a stack of tables.
    const size_t split = shape.size() == 3 ? 2 : 1;
    shape = {checked_product(std::span(shape).first(split)).value_or(0),
             checked_product(std::span(shape).subspan(split)).value_or(0)};
  }
  return assign_roles(stored, scheme, source);
}

}  // namespace tenon
