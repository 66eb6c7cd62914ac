// A PEFT folder: adapter_config.json and adapter_model.safetensors.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/support/error.hpp"
#include "loaders/adapter/module_patterns.hpp"
#include "loaders/adapter/stored_adapter.hpp"
#include "loaders/metadata/config_reader.hpp"
#include "loaders/safetensors/safetensors.hpp"

namespace tenon {
namespace {

constexpr uint32_t max_rank = 1 << 16;
constexpr double max_alpha = 1e9;

struct Feature {
  std::string_view sign;
  std::string_view name;
};

constexpr auto unsupported_settings = std::to_array<Feature>({
    {"use_dora", "DoRA"},
    {"modules_to_save", "modules that were trained whole"},
    {"trainable_token_indices", "trained token embeddings"},
    {"lora_bias", "trained biases"},
    {"alora_invocation_tokens", "aLoRA"},
    {"invocation_string", "aLoRA"},
    {"target_parameters", "adapting bare parameters, such as experts"},
    {"layer_replication", "repeated layers"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "BD-LoRA"},
    {"arrow_config", "Arrow routing"},
    {"kasa_config", "KaSA"},
    {"monteclora_config", "MonteCLoRA"},
    {"velora_config", "VeLoRA"},
});

/// By how a tensor's name ends.
constexpr auto unsupported_tensors = std::to_array<Feature>({
    {".lora_embedding_A", "adapting embeddings"},
    {".lora_embedding_B", "adapting embeddings"},
    {".lora_magnitude_vector", "DoRA"},
    {".bias", "trained biases"},
});

/// The settings that are read here, or that only choose targets, start training or describe it.
constexpr auto known_settings = std::to_array<std::string_view>({"alpha_pattern",
                                                                 "astra_config",
                                                                 "auto_mapping",
                                                                 "base_model_name_or_path",
                                                                 "bias",
                                                                 "corda_config",
                                                                 "ensure_weight_tying",
                                                                 "eva_config",
                                                                 "exclude_modules",
                                                                 "fan_in_fan_out",
                                                                 "inference_mode",
                                                                 "init_lora_weights",
                                                                 "layers_pattern",
                                                                 "layers_to_transform",
                                                                 "loftq_config",
                                                                 "lora_alpha",
                                                                 "lora_dropout",
                                                                 "lora_ga_config",
                                                                 "megatron_config",
                                                                 "megatron_core",
                                                                 "merge_weights",
                                                                 "peft_type",
                                                                 "peft_version",
                                                                 "qalora_group_size",
                                                                 "r",
                                                                 "rank_pattern",
                                                                 "revision",
                                                                 "runtime_config",
                                                                 "target_modules",
                                                                 "task_type",
                                                                 "use_rslora"});

/// The other values of `init_lora_weights` take part of each matrix out of the base.
constexpr auto plain_starts =
    std::to_array<std::string_view>({"null", "true", "false", R"("gaussian")", R"("eva")",
                                     R"("orthogonal")", R"("mica")", R"("nora")"});

bool is_on(const ConfigReader& settings, std::string_view key) {
  return settings.has(key) && !settings.equals(key, "false") && !settings.equals(key, "[]") &&
         !settings.equals(key, "{}");
}

void check_settings(const ConfigReader& settings) {
  if (settings.required_text("peft_type") != "LORA") {
    settings.refuse("peft_type", "the only supported type is LORA");
  }
  for (const Feature& feature : unsupported_settings) {
    if (!is_on(settings, feature.sign)) continue;
    settings.refuse(feature.sign, fmt::format("there is no support for {}", feature.name));
  }
  const auto starts_so = [&](auto start) { return settings.equals("init_lora_weights", start); };
  if (std::ranges::none_of(plain_starts, starts_so)) {
    settings.refuse("init_lora_weights",
                    "such an adapter belongs to a base that PEFT has altered; convert it to a "
                    "plain one, by saving it with path_initial_model_for_weight_conversion");
  }
  for (const std::string& key : settings.keys()) {
    if (is_on(settings, key) && std::ranges::find(known_settings, key) == known_settings.end()) {
      settings.refuse(key,
                      "this release knows no such setting, and ignoring it could give wrong "
                      "results; update Tenon, or remove the setting to run without it");
    }
  }
}

std::vector<StoredTensor> read_tensors(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "adapter_model.safetensors";
  if (!is_present(path) && is_present(folder / "adapter_model.bin")) {
    fail(ErrorKind::unsupported,
         "{} holds its weights as a PyTorch pickle (adapter_model.bin); save them as safetensors",
         folder.string());
  }
  return read_safetensors_file(path);
}

/// Removes `suffix` if the name ends with it.
bool cut_suffix(std::string_view& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return false;
  name.remove_suffix(suffix.size());
  return true;
}

/// The factors have one row per output whatever `fan_in_fan_out` says, which describes the base.
void sort_tensor(const StoredTensor& tensor, StoredAdapter& adapter) {
  constexpr std::string_view wrapper = "base_model.model.";
  std::string_view name = tensor.name;
  if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  if (is_spare(name, adapter.naming)) return;

  for (const Feature& feature : unsupported_tensors) {
    if (!name.ends_with(feature.sign)) continue;
    fail(ErrorKind::unsupported, "{} holds {}; there is no support for {}", tensor.file->name(),
         tensor.name, feature.name);
  }
  if (cut_suffix(name, ".lora_A.weight")) {
    adapter.targets[std::string(name)].down = tensor;
  } else if (cut_suffix(name, ".lora_B.weight")) {
    adapter.targets[std::string(name)].up = tensor;
  } else {
    if (!cut_suffix(name, ".base_layer.weight")) cut_suffix(name, ".weight");
    adapter.base_copies.emplace(name, tensor);
  }
}

/// `r` or `lora_alpha`, and the modules that have their own.
class PerModule {
 public:
  PerModule(const ConfigReader& settings, std::string_view key, const std::string& exceptions)
      : settings_(settings),
        key_(key),
        exceptions_(settings.object(exceptions)),
        patterns_(settings.source(), exceptions) {}

  /// The object and the key that hold a module's value.
  std::pair<const ConfigReader&, std::string_view> find(const std::string& module) const {
    const std::optional<std::string_view> own = patterns_.key_for(module);
    if (own && exceptions_) return {*exceptions_, *own};
    return {settings_, key_};
  }

 private:
  const ConfigReader& settings_;
  std::string_view key_;
  std::optional<ConfigReader> exceptions_;
  ModulePatterns patterns_;
};

void set_scales(const ConfigReader& settings, StoredAdapter& adapter) {
  const PerModule ranks(settings, "r", "rank_pattern");
  const PerModule alphas(settings, "lora_alpha", "alpha_pattern");
  const bool by_root = settings.flag("use_rslora").value_or(false);
  for (auto& [module, target] : adapter.targets) {
    const auto [rank_holder, rank_key] = ranks.find(module);
    const auto [alpha_holder, alpha_key] = alphas.find(module);
    const uint32_t rank = rank_holder.required_integer(rank_key, 1, max_rank);
    const double alpha = alpha_holder.required_number(alpha_key, -max_alpha, max_alpha);
    if (target.down && target.down->shape.size() == 2 && target.down->shape[0] != rank) {
      rank_holder.reject(rank_key, fmt::format("{}, the rank of tensor {}", target.down->shape[0],
                                               target.down->name));
    }
    target.scale = alpha / (by_root ? std::sqrt(rank) : rank);
  }
}

}  // namespace

StoredAdapter read_peft_adapter(const std::filesystem::path& folder, const NamingScheme& naming) {
  const std::filesystem::path config = folder / "adapter_config.json";
  if (!is_present(config)) {
    fail(ErrorKind::not_found,
         "{} has no adapter_config.json, so it is not a PEFT adapter; if the adapter is a GGUF "
         "file, give that file's path",
         folder.string());
  }
  const ConfigReader settings = ConfigReader::from_json_file(config);
  check_settings(settings);

  StoredAdapter adapter{naming};
  for (const StoredTensor& tensor : read_tensors(folder)) sort_tensor(tensor, adapter);
  set_scales(settings, adapter);
  return adapter;
}

}  // namespace tenon
