// Plans the matmuls of linear and MoE nodes: chooses GEMV or GEMM, and quantizes their inputs.
#pragma once

#include <cstdint>
#include <span>

#include "planner.hpp"

namespace tenon::gpu {

/// Up to this many rows run as a GEMV, in which each reads the weights for itself.
inline constexpr uint32_t max_gemv_rows = 4;

struct MatmulWeight {
  Target target;
  bool has_order = false;  ///< Whether any of its matrices has an act-order permutation.

  bool is_integer() const { return gpu::is_integer(layout_of(target.format)); }
};

/// Launches the matmuls of one node.
class MatmulPlanner {
 public:
  /// `local_experts` is the number of experts that the node holds, if any. It groups the items by
  /// expert.
  MatmulPlanner(Planner& planner, const tenon_operand& x, Items items, uint32_t local_experts = 0);

  /// Multiplies the node's input by each of the weights.
  void of_input(std::span<const MatmulWeight> weights);

  /// An MLP's down projection: multiplies f(x) * gated by the weight. Both have a row for each
  /// item.
  void of_activation(const tenon_activation_attributes& op, Rows x, Rows gated,
                     const MatmulWeight& weight);

  bool uses_gemm() const { return rows_ > max_gemv_rows; }
  uint32_t item_count() const;
  uint64_t max_items() const;

 private:
  /// Launches `source` to make a matmul's input, quantized and permuted as the weight needs.
  MatmulArguments prepare(Activate source, const MatmulWeight& weight, bool for_each_item);
  void multiply(MatmulArguments matmul, std::span<const MatmulWeight> weights);

  Planner& planner_;
  const tenon_operand& x_;
  uint32_t rows_;
  uint32_t local_experts_;
  MatmulArguments common_{};
};

}  // namespace tenon::gpu
