// What reading a vision encoder takes in each format.
#pragma once

#include <filesystem>
#include <vector>

#include "core/models/vision/vision_family.hpp"
#include "loaders/metadata/config_reader.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {

/// `config` has what the decoder decides, and gets the rest.
Checkpoint load_hf_encoder(const std::filesystem::path& folder, ModelConfig config);
Checkpoint load_gguf_encoder(const std::filesystem::path& path, ModelConfig config);

/// Fills in the heads that a file need not state, once the family's fields are read.
void complete_heads(ModelConfig& config);

/// `image_mean` and `image_std`.
Normalization read_normalization(const ConfigReader& settings);

/// As assign_roles(), for tensors of any number of axes. A convolution has a row for each output.
decltype(Checkpoint::tensors) assign_encoder_roles(std::vector<StoredTensor> stored,
                                                   const NamingScheme& scheme,
                                                   std::string_view source);

}  // namespace tenon
