// Plans the matmuls of linear and MoE nodes: brings their inputs into the form that each weight
// needs, and launches the kernel that matmul_tiling.hpp chooses.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/matmul_tiling.hpp"
#include "planner.hpp"

namespace tenon::gpu {

/// One matrix, or the same one of each expert.
struct MatmulWeight {
  MatmulWeight(Target where, const NodeWeight& weight)
      : target(where), form(weight.form), spans(weight.spans), has_order(weight.has_order) {
    target.format = weight.format;
    target.y.columns = weight.rows;
  }

  /// Makes it stand for one more matrix of its table.
  void include(const NodeWeight& other) {
    has_order |= other.has_order;
    spans = std::max(spans, other.spans);
    // Groups of 16 and of 32 are stored alike, and the kernel for the first reads both.
    if (layout_of(other.format).group < layout_of(target.format).group)
      target.format = other.format;
  }

  /// An input that must be permuted first is read as it is.
  Form input_form() const { return has_order ? Form::f32 : form; }

  Target target;
  Form form;
  uint32_t spans;  ///< The most of any of its matrices.
  bool has_order;  ///< Whether any of them has an act-order permutation.
};

inline void append_matrix(std::vector<uint64_t>& table, const DeviceMatrix& matrix) {
  const auto words = std::bit_cast<std::array<uint64_t, sizeof(DeviceMatrix) / 8>>(matrix);
  table.insert(table.end(), words.begin(), words.end());
}

/// Launches the matmuls of one node.
class MatmulPlanner {
 public:
  /// `local_experts` is the number of experts that the node holds, if any.
  MatmulPlanner(Planner& planner, const tenon_operand& x, Items items, uint32_t local_experts = 0);

  /// Multiplies the node's input by each of the weights.
  void of_input(std::span<const MatmulWeight> weights);

  /// Makes f(x gate) * (x up) in one launch, if the two weights are alike.
  bool can_gate(const MatmulWeight& gate, const MatmulWeight& up) const;
  void gated(const MatmulWeight& gate, const MatmulWeight& up,
             const tenon_activation_attributes& op, const Result& hidden);

  /// An MLP's down projection. It multiplies rows of its own for each item: those that are ready in
  /// the weight's form, or f(x) * factor.
  void of_items(const Result& rows, uint32_t columns, const MatmulWeight& weight);
  void of_activation(const tenon_activation_attributes& op, Rows x, Rows factor,
                     const MatmulWeight& weight);

  uint32_t item_count() const;
  uint64_t max_items() const;

 private:
  MmaMatmul on_input(Form form);

  /// Launches `source` to make the weight's input for each item, and multiplies that.
  void of_each_item(Activate source, const MatmulWeight& weight);

  void multiply(const MmaMatmul& arguments, std::span<const MatmulWeight> weights);
  void launch(MmaMatmul arguments, const MatmulShape& shape, std::span<const MatmulWeight> weights);
  void launch_portable(const MatmulArguments& matmul, const MatmulShape& shape,
                       const MatmulTiling& tiling, Grid grid);
  void sort_items(uint32_t tile_items);
  uint32_t max_tiles(uint64_t items, uint32_t tile_items) const;

  Planner& planner_;
  const tenon_operand& x_;
  Items items_;
  uint32_t local_experts_;
  SortItems sorting_{};  ///< The latest that was launched.
};

}  // namespace tenon::gpu
