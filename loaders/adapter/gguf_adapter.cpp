// A GGUF adapter, as llama.cpp's converter writes one: X.weight.lora_a and X.weight.lora_b for each
// matrix X, with heads rearranged as in a GGUF model of that architecture.

#include <algorithm>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "loaders/adapter/stored_adapter.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {
namespace {

constexpr double max_gguf_alpha = 1e9;

void check_architecture(const GgufMetadata& metadata, const ModelFamily& base) {
  const auto architecture = metadata.get<std::string_view>("general.architecture");
  if (std::ranges::count(base.gguf.architectures, architecture, &GgufArchitecture::name) == 0) {
    fail(ErrorKind::invalid_argument, "{} is an adapter for {}, but the base is a {} model",
         metadata.source(), architecture, base.name);
  }
}

double read_alpha(const GgufMetadata& metadata) {
  const ConfigReader settings = ConfigReader::from_gguf(metadata, "adapter.");
  if (settings.required_text("type") != "lora") {
    settings.refuse("type", "the only supported type is lora");
  }
  if (settings.has("alora.invocation_tokens")) {
    settings.refuse("alora.invocation_tokens", "there is no support for aLoRA");
  }
  const double alpha = settings.number("lora.alpha", -max_gguf_alpha, max_gguf_alpha).value_or(0);
  for (const std::string& key : settings.unread_keys()) {
    // These two describe the adapter to its user, and llama.cpp does not apply them either.
    if (key == "lora.task_name" || key == "lora.prompt_prefix") continue;
    settings.refuse(key,
                    "this release knows no such setting, and ignoring it could give wrong results");
  }
  return alpha;
}

}  // namespace

StoredAdapter read_gguf_adapter(const std::filesystem::path& path, const ModelConfig& base) {
  const GgufFile file(path);
  if (file.metadata().find<std::string_view>("general.type") != "adapter") {
    fail(ErrorKind::invalid_argument, "{} is not an adapter: its general.type does not say so",
         path.string());
  }
  const double alpha = read_alpha(file.metadata());
  const ModelFamily& family = family_of(base);
  check_architecture(file.metadata(), family);

  StoredAdapter adapter{
      gguf_naming(base),
      {.adjacent_pairs = family.gguf.adjacent_pairs, .has_gguf_head_order = true}};
  for (const StoredTensor& tensor : file.tensors()) {
    const bool is_down = tensor.name.ends_with(".weight.lora_a");
    if (!is_down && !tensor.name.ends_with(".weight.lora_b")) {
      fail(ErrorKind::unsupported,
           "{} holds {}, which is not a LoRA factor; there is no support for replacing weights",
           path.string(), tensor.name);
    }
    StoredAdapter::Target& target =
        adapter.targets[tensor.name.substr(0, tensor.name.rfind(".weight"))];
    (is_down ? target.down : target.up) = tensor;
    // Without an alpha, the factors are meant as they are.
    if (is_down && alpha != 0 && !tensor.shape.empty()) {
      target.scale = alpha / static_cast<double>(tensor.shape.front());
    }
  }
  return adapter;
}

}  // namespace tenon
