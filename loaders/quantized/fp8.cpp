// The methods "fp8" and "fbgemm_fp8": a `weight` in E4M3, and scales that multiply it. They do so
// even when they are called `weight_scale_inv`.

#include <array>

#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

constexpr auto unsupported_fp8 = std::to_array<ConfigReader::Unsupported>({
    {"fmt", R"("e4m3")", "other FP8 types than E4M3"},
    {"weight_scale_semantics", "null", "GPTQModel's FP8, whose scales divide"},
});

StoredTensor take_scales(Module& module) {
  for (const std::string_view part : {"weight_scale", "scale"}) {
    if (module.find(part) != nullptr) return module.take(part);
  }
  return module.take("weight_scale_inv");
}

/// DeepSeek V4's experts are in MXFP4, beside other matrices in FP8.
void convert_fp8_or_fp4_module(std::optional<ScaleBlock> block, Module& module) {
  const StoredTensor* weight = module.find("weight");
  if (weight == nullptr || (weight->type != "I8" && weight->type != "U8"))
    return convert_fp8_module(block, module);
  StoredTensor codes = module.take("weight");
  const StoredTensor scales = take_scales(module);
  const auto [rows, blocks] = matrix_shape(scales);
  expect_shape(codes, {rows, uint64_t{blocks} * 16});
  codes.type = "U8";
  put_mxfp4(module, "weight", codes, scales);
}

}  // namespace

void convert_fp8_module(std::optional<ScaleBlock> block, Module& module) {
  const StoredTensor* weight = module.find("weight");
  if (weight == nullptr || !weight->type.starts_with("F8_")) return;
  const StoredTensor codes = module.take("weight");
  expect_type(codes, {"F8_E4M3"});
  const auto [rows, columns] = matrix_shape(codes);

  const StoredTensor scales = take_scales(module);
  if (!block) block = checked_product(scales.shape) == 1 ? ScaleBlock{} : ScaleBlock{.rows = 1};

  GroupedMatrix matrix("fp8", rows, columns, *block, stored_plane(codes, rows));
  matrix.set_scales(scales, matrix.per_block(scales));
  std::move(matrix).put_into(module);
}

Converter fp8_converter(const ConfigReader& settings) {
  settings.refuse_any(unsupported_fp8);
  std::optional<ScaleBlock> block;
  if (const auto sizes = settings.integers("weight_block_size", 2, 1, INT32_MAX)) {
    block = ScaleBlock{(*sizes)[0], (*sizes)[1]};
  }
  if (const auto type = settings.text("expert_dtype"); type && type != "fp8" && type != "fp4")
    settings.refuse("expert_dtype", "the supported types of experts are fp8 and fp4");
  Converter converter{std::bind_front(convert_fp8_or_fp4_module, block)};
  for (const char* key : {"activation_scheme", "activation_scale_ub", "kv_cache_scheme"}) {
    if (settings.has(key)) converter.unapplied.emplace_back(key);
  }
  return converter;
}

}  // namespace tenon
