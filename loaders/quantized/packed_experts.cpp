// Inkling's quantized stacks of experts: X [experts, outputs, codes] and X_scale. In NVFP4, each
// expert's factor is X_amax / X_outer_scale_denominator. Without those, the stack is in MXFP8.

#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

StoredTensor as_matrix(StoredTensor stack) {
  if (stack.shape.size() != 3) fail_tensor(stack, "must hold a matrix for each expert");
  stack.shape = {stack.shape[0] * stack.shape[1], stack.shape[2]};
  return stack;
}

Tensor expert_factors(const StoredTensor& amax, const StoredTensor& denominator, uint32_t experts) {
  expect_type(amax, {"F32"});
  expect_shape(amax, {experts});
  expect_type(denominator, {"F32"});
  expect_shape(denominator, {1});
  return computed_tensor(amax.name, 1, experts, [=] {
    std::vector<float> factors(experts);
    float divisor = 0;
    amax.file->read(amax.offset, std::as_writable_bytes(std::span(factors)));
    denominator.file->read(denominator.offset, std::as_writable_bytes(std::span(&divisor, 1)));
    for (float& factor : factors) factor /= divisor;
    return factors;
  });
}

Tensor mxfp8_matrix(const StoredTensor& codes, const StoredTensor& scales) {
  expect_type(codes, {"F8_E4M3"});
  const auto [rows, columns] = matrix_shape(codes);
  GroupedMatrix matrix("fp8", rows, columns, {1, 32}, stored_plane(codes, rows));
  matrix.set_scales(scales, matrix.per_block(scales));
  return std::move(matrix).tensor();
}

}  // namespace

void convert_packed_experts(Module& module) {
  for (const std::string part : {"w13_weight", "w2_weight"}) {
    const std::optional<StoredTensor> scales = module.take_if_present(part + "_scale");
    if (!scales) continue;
    const StoredTensor stack = module.take(part);
    const StoredTensor codes = as_matrix(stack);
    const std::vector leading{stack.shape[0], stack.shape[1]};
    const std::optional<StoredTensor> amax = module.take_if_present(part + "_amax");
    module.put(part, (amax ? nvfp4_matrix : mxfp8_matrix)(codes, as_matrix(*scales)), leading);
    if (!amax) continue;
    const StoredTensor denominator = module.take(part + "_outer_scale_denominator");
    module.put(part + ".scale", expert_factors(*amax, denominator, checked_size(leading[0], stack)),
               {});
  }
}

}  // namespace tenon
