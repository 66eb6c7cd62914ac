#include "core/models/families.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/graph/ports.hpp"
#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"
#include "core/support/error.hpp"

namespace tenon {

// family_list.inc has TENON_FAMILY(NAME) for each name in CMakeLists.txt.
#define TENON_FAMILY(name) ModelFamily name##_family();
#include "family_list.inc"
#undef TENON_FAMILY

std::span<const ModelFamily> model_families() {
  static const std::array families{
#define TENON_FAMILY(name) name##_family(),
#include "family_list.inc"  // NOLINT(readability-duplicate-include)
#undef TENON_FAMILY
  };
  return families;
}

const ModelFamily* find_family_of_model_type(std::string_view model_type) {
  for (const ModelFamily& family : model_families()) {
    if (std::ranges::count(family.hf.model_types, model_type, &HfModelType::name) > 0)
      return &family;
  }
  return nullptr;
}

const ModelFamily* find_family_of_architecture(std::string_view architecture) {
  for (const ModelFamily& family : model_families()) {
    if (std::ranges::count(family.gguf.architectures, architecture, &GgufArchitecture::name) > 0)
      return &family;
  }
  return nullptr;
}

const ModelFamily& family_of(const ModelConfig& config) {
  std::vector<std::string_view> names;
  for (const ModelFamily& family : model_families()) {
    if (family.name == config.family) return family;
    names.push_back(family.name);
  }
  fail(ErrorKind::unsupported, "the architecture '{}' is not supported; these are: {}",
       config.family, fmt::join(names, ", "));
}

Program build_program(const Checkpoint& checkpoint, const CacheOptions& cache) {
  const ModelFamily& family = family_of(checkpoint.config);
  if (checkpoint.config.layers == 0) {
    fail(ErrorKind::invalid_file, "{}: it has no layers", checkpoint.source);
  }
  ModelBuilder builder(checkpoint, cache);
  return builder.finish([&] {
    builder.program.add_output(checkpoint.config.embedding ? ports::hidden_states : ports::logits,
                               family.build(builder).value);
  });
}

}  // namespace tenon
