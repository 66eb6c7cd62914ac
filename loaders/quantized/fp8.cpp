// The methods "fp8" and "fbgemm_fp8": a `weight` in E4M3, and scales that multiply it. They do so
// even when they are called `weight_scale_inv`.

#include <array>

#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

constexpr auto unsupported_fp8 = std::to_array<ConfigReader::Unsupported>({
    {"fmt", R"("e4m3")", "other FP8 types than E4M3"},
    {"expert_dtype", R"("fp8")", "experts of another type than FP8"},
    {"weight_scale_semantics", "null", "GPTQModel's FP8, whose scales divide"},
});

}  // namespace

void convert_fp8_module(std::optional<ScaleBlock> block, Module& module) {
  const StoredTensor* weight = module.find("weight");
  if (weight == nullptr || !weight->type.starts_with("F8_")) return;
  const StoredTensor codes = module.take("weight");
  expect_type(codes, {"F8_E4M3"});
  const auto [rows, columns] = matrix_shape(codes);

  const bool plain_name = module.find("weight_scale") != nullptr;
  const StoredTensor scales = module.take(plain_name ? "weight_scale" : "weight_scale_inv");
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
  Converter converter{std::bind_front(convert_fp8_module, block)};
  for (const char* key : {"activation_scheme", "activation_scale_ub", "kv_cache_scheme"}) {
    if (settings.has(key)) converter.unapplied.emplace_back(key);
  }
  return converter;
}

}  // namespace tenon
