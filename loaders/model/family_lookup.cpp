#include "loaders/model/family_lookup.hpp"

#include "loaders/model/common_config.hpp"

namespace tenon {

HfMatch match_model_type(const ConfigReader& config) {
  std::vector<HfMatch> all;
  for (const ModelFamily& family : model_families()) {
    for (const HfModelType& type : family.hf.model_types) all.push_back({family, type});
  }
  return choose(config, "model_type", config.required_text("model_type"), all,
                [](const HfMatch& match) { return match.model_type.name; });
}

GgufMatch match_architecture(const ConfigReader& general) {
  std::vector<GgufMatch> all;
  for (const ModelFamily& family : model_families()) {
    for (const GgufArchitecture& each : family.gguf.architectures) all.push_back({family, each});
  }
  return choose(general, "architecture", general.required_text("architecture"), all,
                [](const GgufMatch& match) { return match.architecture.name; });
}

}  // namespace tenon
