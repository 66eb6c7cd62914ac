#include "loaders/quantized/convert_quantized.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

struct Method {
  std::string_view name;
  Converter (*configure)(const ConfigReader&);
};

constexpr auto methods = std::to_array<Method>({
    {"awq", awq_converter},
    {"compressed-tensors", compressed_tensors_converter},
    {"fbgemm_fp8", fp8_converter},
    {"fp8", fp8_converter},
    {"gptq", gptq_converter},
    {"modelopt", modelopt_converter},
    {"mxfp4", mxfp4_converter},
});

/// How to round activations and the cache, for kernels that need it. No weight depends on these.
constexpr auto activation_parts = std::to_array<std::string_view>(
    {"activation_scale", "input_global_scale", "input_scale", "input_scale_ub", "input_zero_point",
     "k_scale", "k_zero_point", "kv_scale", "output_scale", "output_zero_point", "prob_scale",
     "q_scale", "q_zero_point", "v_scale", "v_zero_point"});

/// A tensor of one of these names is of no use unless it is converted.
constexpr auto weight_parts =
    std::to_array<std::string_view>({"qweight", "weight_packed", "weight_scale", "weight_scale_inv",
                                     "gate_up_proj_blocks", "down_proj_blocks"});

std::optional<ConfigReader> find_settings(const std::filesystem::path& folder) {
  const ConfigReader outer = ConfigReader::from_json_file(folder / "config.json");
  for (const ConfigReader& level : {outer, outer.object("text_config").value_or(outer)}) {
    if (level.has("quantization")) {
      level.refuse("quantization", "there is no support for MLX quantization; use a GGUF file");
    }
    for (const std::string_view key : {"quantization_config", "compression_config"}) {
      if (level.has(key)) return level.object(key);
    }
  }
  const std::filesystem::path of_modelopt = folder / "hf_quant_config.json";
  if (!is_present(of_modelopt)) return std::nullopt;
  return ConfigReader::from_json_file(of_modelopt).object("quantization");
}

const Method& choose_method(const ConfigReader& settings) {
  // bitsandbytes and ModelOpt are older than `quant_method`.
  constexpr auto unnamed = std::to_array<ConfigReader::Unsupported>(
      {{"load_in_4bit", "false", "bitsandbytes"}, {"load_in_8bit", "false", "bitsandbytes"}});
  const bool is_named = settings.has("quant_method");
  if (!is_named) settings.refuse_any(unnamed);
  const std::string name =
      !is_named && settings.has("quant_algo") ? "modelopt" : settings.required_text("quant_method");

  const auto* method = std::ranges::find(methods, name, &Method::name);
  if (method != methods.end()) return *method;
  std::array<std::string_view, methods.size()> names;
  std::ranges::transform(methods, names.begin(), &Method::name);
  settings.refuse("quant_method",
                  fmt::format("the supported methods are {}", fmt::join(names, ", ")));
}

std::map<std::string, Module> sort_into_modules(std::vector<StoredTensor> tensors) {
  std::map<std::string, Module> modules;
  for (StoredTensor& tensor : tensors) {
    const std::string prefix = tensor.name.substr(0, tensor.name.rfind('.') + 1);
    modules.try_emplace(prefix, prefix).first->second.tensors.push_back(std::move(tensor));
  }
  return modules;
}

/// The shards of an n-gram table stay bare FP8 codes, and their parent has the scale of them all.
bool keep_sharded_table(std::string_view prefix, Module& module) {
  if (prefix.find(".ngram_embedding.") == std::string_view::npos) return false;
  if (auto scale = module.take_if_present("weight_scale")) {
    scale->name = fmt::format("{}scale", prefix);
    scale->shape = {checked_product(scale->shape).value_or(0)};
    module.tensors.push_back(*std::move(scale));
  }
  return true;
}

void refuse_leftovers(const Module& module, std::string_view reason) {
  for (const std::string_view part : weight_parts) {
    if (const StoredTensor* tensor = module.find(part)) {
      fail_tensor(*tensor, fmt::format("is part of a quantized matrix, but {}", reason));
    }
  }
}

}  // namespace

void require_supported_quantization(const std::filesystem::path& folder) {
  if (const auto settings = find_settings(folder)) choose_method(*settings).configure(*settings);
}

std::vector<StoredTensor> convert_quantized(std::vector<StoredTensor> tensors,
                                            const std::filesystem::path& folder, const Log& log) {
  const auto settings = find_settings(folder);
  const Method* method = settings ? &choose_method(*settings) : nullptr;
  const Converter converter = method != nullptr ? method->configure(*settings) : Converter{};
  const std::string no_place = method != nullptr
                                   ? fmt::format("does not fit the method {}", method->name)
                                   : "config.json has no quantization_config";

  std::set<std::string_view> unapplied(converter.unapplied.begin(), converter.unapplied.end());
  std::vector<StoredTensor> result;
  for (auto& [prefix, module] : sort_into_modules(std::move(tensors))) {
    convert_packed_experts(module);
    if (converter.convert && !keep_sharded_table(prefix, module)) {
      converter.convert(module);
      for (const std::string_view part : activation_parts) {
        if (module.take_if_present(part)) unapplied.insert(part);
      }
    }
    refuse_leftovers(module, no_place);
    std::ranges::move(module.tensors, std::back_inserter(result));
  }
  if (!unapplied.empty()) {
    log.info(
        "{}: only its weights' quantization is applied, not that of activations or the cache "
        "({})",
        folder.string(), fmt::join(unapplied, ", "));
  }
  return result;
}

}  // namespace tenon
