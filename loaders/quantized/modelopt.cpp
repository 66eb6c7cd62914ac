// NVIDIA's ModelOpt. A module's `weight` is FP8, or NVFP4 with its factor in `weight_scale_2`.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

void check_algorithm(const ConfigReader& holder) {
  constexpr auto known =
      std::to_array<std::string_view>({"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4"});
  const std::string algorithm = holder.required_text("quant_algo");
  if (std::ranges::count(known, algorithm) == 0) {
    holder.refuse("quant_algo", fmt::format("the supported algorithms of ModelOpt are {}",
                                            fmt::join(known, ", ")));
  }
}

void convert_modelopt_module(Module& module) {
  const StoredTensor* weight = module.find("weight");
  if (weight == nullptr || weight->type != "U8") return convert_fp8_module(std::nullopt, module);
  const StoredTensor codes = module.take("weight");
  const StoredTensor scales = module.take("weight_scale");
  put_nvfp4(module, codes, scales, module.take("weight_scale_2"), false);
}

}  // namespace

Converter modelopt_converter(const ConfigReader& settings) {
  Converter converter{convert_modelopt_module};
  for (const char* key : {"kv_cache_quant_algo", "kv_cache_scheme"}) {
    if (settings.has(key)) converter.unapplied.emplace_back(key);
  }
  if (settings.text("quant_algo") != "MIXED_PRECISION") {
    check_algorithm(settings);
    return converter;
  }
  const std::optional<ConfigReader> layers = settings.object("quantized_layers");
  if (!layers) settings.reject("quantized_layers", "an object");
  for (const std::string& name : layers->keys()) {
    const std::optional<ConfigReader> layer = layers->object(name);
    if (!layer) layers->reject(name, "an object");
    check_algorithm(*layer);
  }
  return converter;
}

}  // namespace tenon
