#include "ops/matmul.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "sizes.hpp"

namespace tenon::gpu {

MatmulPlanner::MatmulPlanner(Planner& planner, const tenon_operand& x, Items items,
                             uint32_t local_experts)
    : planner_(planner), x_(x), rows_(planner.rows(x)), local_experts_(local_experts) {
  common_.items = items;
  if (local_experts == 0) return;
  common_.list_stride = 1 + planner.max_rows(x);
  common_.lists = {
      planner.temporary(product_of(local_experts, common_.list_stride, sizeof(uint32_t)))};
  if (uses_gemm())
    planner.launch({local_experts}, ListItems{items, common_.lists, common_.list_stride});
}

uint32_t MatmulPlanner::item_count() const {
  return narrowed(product_of(rows_, common_.items.top_k_ids.columns));
}

uint64_t MatmulPlanner::max_items() const {
  return product_of(planner_.max_rows(x_), common_.items.top_k_ids.columns);
}

void MatmulPlanner::of_input(std::span<const MatmulWeight> weights) {
  const uint32_t top_k = common_.items.top_k_ids.columns;
  const auto plain = [&] {
    return Activate{.op = {no_activation}, .items_per_input = top_k, .x = planner_.floats(x_)};
  };
  std::vector<MatmulWeight> integers;
  std::vector<MatmulWeight> floats;
  for (const MatmulWeight& weight : weights) {
    if (weight.has_order) {
      multiply(prepare(plain(), weight, true), {&weight, 1});
    } else {
      (weight.is_integer() ? integers : floats).push_back(weight);
    }
  }
  MatmulArguments matmul = common_;
  matmul.items_per_input = top_k;
  if (!floats.empty()) {
    matmul.x = planner_.floats(x_);
    multiply(matmul, floats);
  }
  if (integers.empty()) return;
  const std::optional<Quantized> ready = planner_.find_quantized(x_);
  matmul.x.columns = x_.columns;
  matmul.quantized = ready ? *ready : prepare(plain(), integers.front(), false).quantized;
  multiply(matmul, integers);
}

void MatmulPlanner::of_activation(const tenon_activation_attributes& op, Rows x, Rows gated,
                                  const MatmulWeight& weight) {
  const Activate source{.op = op, .items_per_input = 1, .x = x, .factor = gated};
  multiply(prepare(source, weight, true), {&weight, 1});
}

MatmulArguments MatmulPlanner::prepare(Activate source, const MatmulWeight& weight,
                                       bool for_each_item) {
  source.items = for_each_item ? common_.items : planner_.items(x_);
  if (!for_each_item) source.items_per_input = 1;
  if (weight.has_order) source.ordered_as = weight.target.matrices;
  const uint32_t columns = source.x.columns;
  const uint64_t capacity = for_each_item ? max_items() : planner_.max_rows(x_);
  if (weight.is_integer()) {
    source.quantized = planner_.temporary_quantized(capacity, columns);
  } else {
    source.y = planner_.temporary_rows(capacity, columns);
  }
  planner_.launch({for_each_item ? item_count() : rows_, divide_up(columns, 4 * block_threads)},
                  source);

  MatmulArguments matmul = common_;
  matmul.items_per_input = 1;
  matmul.x = {source.y.first, columns, columns};
  matmul.quantized = source.quantized;
  return matmul;
}

void MatmulPlanner::multiply(MatmulArguments matmul, std::span<const MatmulWeight> weights) {
  const uint32_t panels = divide_up(matmul.x.columns, panel_columns);
  if (panels > max_panels) {
    plugin::refuse("no kernel for a matrix of over " + std::to_string(max_panels * panel_columns) +
                   " columns");
  }
  matmul.block_strips = std::max(matmul_threads / strip_rows / panels, 1U);
  const uint32_t block_outputs = uses_gemm() ? tile_size : matmul.block_strips * strip_rows;

  for (size_t first = 0; first < weights.size(); first += max_targets) {
    uint32_t blocks = 0;
    size_t index = first;
    for (Target* target : {&matmul.first, &matmul.second, &matmul.third}) {
      *target = {.first_block = UINT32_MAX};
      if (index == weights.size()) continue;
      *target = weights[index++].target;
      target->first_block = blocks;
      blocks += divide_up(target->y.columns, block_outputs);
    }
    const Grid grid = uses_gemm()
                          ? Grid{divide_up(rows_, tile_size), blocks, std::max(local_experts_, 1U)}
                          : Grid{item_count(), blocks};
    if (weights.front().is_integer()) {
      uses_gemm() ? planner_.launch(grid, GemmInt8{matmul})
                  : planner_.launch(grid, GemvInt8{matmul});
    } else {
      uses_gemm() ? planner_.launch(grid, GemmF32{matmul}) : planner_.launch(grid, GemvF32{matmul});
    }
  }
}

}  // namespace tenon::gpu
