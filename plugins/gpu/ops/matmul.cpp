#include "ops/matmul.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "sizes.hpp"

namespace tenon::gpu {

MatmulPlanner::MatmulPlanner(Planner& planner, const tenon_operand& x, Items items,
                             uint32_t local_experts)
    : planner_(planner), x_(x), items_(items), local_experts_(local_experts) {
  if (local_experts == 0) return;
  const auto words = [&](uint64_t count) {
    return Pointer<uint32_t>{planner.temporary(product_of(count, sizeof(uint32_t)))};
  };
  sorting_ = {items,
              local_experts,
              0,
              words(local_experts),
              {words(max_items()), words(1 + product_of(3, max_tiles(max_items(), mma_items)))}};
}

uint32_t MatmulPlanner::item_count() const {
  return narrowed(product_of(planner_.rows(x_), items_.top_k_ids.columns));
}

uint64_t MatmulPlanner::max_items() const {
  return product_of(planner_.max_rows(x_), items_.top_k_ids.columns);
}

/// Each expert may have one tile that is not full.
uint32_t MatmulPlanner::max_tiles(uint64_t items, uint32_t tile_items) const {
  const uint32_t count = narrowed(items);
  if (local_experts_ == 0) return divide_up(count, tile_items);
  return std::min(count, count / tile_items + local_experts_);
}

void MatmulPlanner::of_input(std::span<const MatmulWeight> weights) {
  for (const Form form : {Form::f32, Form::int8, Form::bf16}) {
    std::vector<MatmulWeight> alike;
    for (const MatmulWeight& weight : weights) {
      if (weight.form == form && !weight.has_order) alike.push_back(weight);
    }
    if (!alike.empty()) multiply(on_input(form), alike);
  }
  for (const MatmulWeight& weight : weights) {
    if (!weight.has_order) continue;
    of_each_item({.op = {no_activation},
                  .items_per_input = items_.top_k_ids.columns,
                  .x = planner_.floats(x_)},
                 weight);
  }
}

bool MatmulPlanner::can_gate(const MatmulWeight& gate, const MatmulWeight& up) const {
  // The portable GEMV keeps the sums of each panel, for a run of outputs of both matrices.
  const bool fits =
      uses_mma(gate.form, planner_.traits()) ||
      divide_up(x_.columns, panel_columns) * 2 * run_columns / strip_rows <= max_panels;
  return fits && gate.form == up.form && gate.target.format == up.target.format &&
         !gate.has_order && !up.has_order;
}

void MatmulPlanner::gated(const MatmulWeight& gate, const MatmulWeight& up,
                          const tenon_activation_attributes& op, const Result& hidden) {
  MmaMatmul arguments = on_input(gate.form);
  arguments.matmul.is_gated = 1;
  arguments.matmul.activation = op;
  arguments.matmul.hidden = hidden;
  multiply(arguments, std::array{gate, up});
}

void MatmulPlanner::of_items(const Result& rows, uint32_t columns, const MatmulWeight& weight) {
  multiply(
      {{.items_per_input = 1, .x = {rows.floats.first, columns, columns}, .rounded = rows.rounded}},
      {&weight, 1});
}

void MatmulPlanner::of_activation(const tenon_activation_attributes& op, Rows x, Rows factor,
                                  const MatmulWeight& weight) {
  of_each_item({.op = op, .items_per_input = 1, .x = x, .factor = factor}, weight);
}

MmaMatmul MatmulPlanner::on_input(Form form) {
  MatmulArguments matmul{.items_per_input = items_.top_k_ids.columns, .x = {.columns = x_.columns}};
  if (form == Form::f32) {
    matmul.x = planner_.floats(x_);
  } else if (const std::optional<Rounded> ready = planner_.find_rounded(x_, form)) {
    matmul.rounded = *ready;
  } else {
    const Activate rounding{
        .items = planner_.items(x_),
        .op = {no_activation},
        .items_per_input = 1,
        .x = planner_.floats(x_),
        .y = planner_.temporary_result(planner_.max_rows(x_), x_.columns, form)};
    planner_.launch({planner_.rows(x_), divide_up(x_.columns, 4 * block_threads)}, rounding);
    matmul.rounded = rounding.y.rounded;
  }
  return {matmul};
}

void MatmulPlanner::of_each_item(Activate source, const MatmulWeight& weight) {
  source.items = items_;
  if (weight.has_order) source.ordered_as = weight.target.matrices;
  source.y = planner_.temporary_result(max_items(), source.x.columns, weight.form);
  planner_.launch({item_count(), divide_up(source.x.columns, 4 * block_threads)}, source);
  of_items(source.y, source.x.columns, weight);
}

void MatmulPlanner::multiply(const MmaMatmul& arguments, std::span<const MatmulWeight> weights) {
  const uint32_t panels = divide_up(arguments.matmul.x.columns, panel_columns);
  if (panels > max_panels) {
    plugin::refuse("no kernel for a matrix of over " + std::to_string(max_panels * panel_columns) +
                   " columns");
  }
  for (size_t first = 0; first < weights.size(); first += max_targets) {
    const auto together =
        weights.subspan(first, std::min<size_t>(max_targets, weights.size() - first));
    MatmulShape shape{.form = together.front().form,
                      .rows = planner_.rows(x_),
                      .max_rows = planner_.max_rows(x_),
                      .top_k = items_.top_k_ids.columns,
                      .experts = items_.ids,
                      .panels = panels,
                      .is_gated = arguments.matmul.is_gated != 0};
    for (const MatmulWeight& weight : together) {
      shape.matrices.push_back({weight.target.y.columns, weight.target.format, weight.spans});
    }
    launch(arguments, shape, together);
  }
}

void MatmulPlanner::launch(MmaMatmul arguments, const MatmulShape& shape,
                           std::span<const MatmulWeight> weights) {
  const MatmulTiling tiling = choose_tiling(shape, planner_.traits());
  MatmulArguments& matmul = arguments.matmul;
  matmul.items = items_;
  matmul.block_outputs = tiling.block_outputs;
  matmul.tile_items = tiling.tile_items;
  if (local_experts_ != 0 && tiling.tile_items > 1) {
    sort_items(tiling.tile_items);
    matmul.sorted = sorting_.sorted;
  }
  const std::array targets{&matmul.first, &matmul.second, &matmul.third};
  for (size_t i = 0; i < targets.size(); ++i) {
    if (i < weights.size()) *targets[i] = weights[i].target;
    const bool has_blocks = i < (shape.is_gated ? 1 : weights.size());
    targets[i]->first_block = has_blocks ? shape.blocks(tiling.block_outputs, i) : UINT32_MAX;
  }
  Grid grid{max_tiles(item_count(), tiling.tile_items), shape.blocks(tiling.block_outputs)};
  if (!uses_mma(shape.form, planner_.traits())) return launch_portable(matmul, shape, tiling, grid);

  arguments.prefetched_panels = tiling.prefetched_panels;
  arguments.stages = tiling.stages;
  arguments.strip_bytes = tiling.strip_bytes;
  if (const SplitKRoom room = split_k_room(shape, planner_.traits()); room.tiles != 0) {
    const Address partials = planner_.temporary(room.bytes);
    arguments.tickets = planner_.tickets(room.tiles);
    if (tiling.splits_k) {
      arguments.item_tiles = grid.x;
      arguments.partials = {partials};
      grid.z = segments_of(shape.panels);
    }
  }
  const uint32_t shared = tiling.shared_bytes;
  switch (tiling.kernel) {
    case KernelId::MmaGemvInt8: return planner_.launch(grid, MmaGemvInt8{arguments}, shared);
    case KernelId::MmaGemvBf16: return planner_.launch(grid, MmaGemvBf16{arguments}, shared);
    case KernelId::MmaGemmInt8: return planner_.launch(grid, MmaGemmInt8{arguments}, shared);
    case KernelId::MmaGemmBf16: return planner_.launch(grid, MmaGemmBf16{arguments}, shared);
    default: return planner_.launch(grid, WgmmaGemmBf16{arguments}, shared);
  }
}

void MatmulPlanner::launch_portable(const MatmulArguments& matmul, const MatmulShape& shape,
                                    const MatmulTiling& tiling, Grid grid) {
  // Every bucket takes this room, so that all have the same scratch.
  const uint64_t room = portable_split_k_bytes(shape, planner_.traits());
  const Address partials = room == 0 ? 0 : planner_.temporary(room);
  SplitK split{};
  if (tiling.splits_k) {
    grid.z = segments_of(shape.panels);
    split = {{partials}, grid.y, grid.z};
  }
  switch (tiling.kernel) {
    case KernelId::GemvInt8: planner_.launch(grid, GemvInt8{matmul}); break;
    case KernelId::GemvF32: planner_.launch(grid, GemvF32{matmul}); break;
    case KernelId::GemmInt8: planner_.launch(grid, GemmInt8{matmul, split}); break;
    default: planner_.launch(grid, GemmF32{matmul, split});
  }
  if (tiling.splits_k) {
    planner_.launch({divide_up(item_count(), added_items), grid.y}, AddSegments{matmul, split});
  }
}

void MatmulPlanner::sort_items(uint32_t tile_items) {
  if (std::exchange(sorting_.tile_items, tile_items) != tile_items) planner_.launch({1}, sorting_);
}

}  // namespace tenon::gpu
