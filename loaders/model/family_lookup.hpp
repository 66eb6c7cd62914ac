#pragma once

#include "core/models/family.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

struct HfMatch {
  const ModelFamily& family;
  const HfModelType& model_type;
};

struct GgufMatch {
  const ModelFamily& family;
  const GgufArchitecture& architecture;
};

/// By the `model_type` of a config.json. An error lists the supported ones.
HfMatch match_model_type(const ConfigReader& config);

/// By the `architecture` among a GGUF file's general keys. An error lists the supported ones.
GgufMatch match_architecture(const ConfigReader& general);

}  // namespace tenon
