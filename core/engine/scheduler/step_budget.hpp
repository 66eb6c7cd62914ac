#pragma once

#include <cstdint>

#include "core/engine/model/row_costs.hpp"

namespace tenon {

/// What a sequence has left to compute.
struct RowDemand {
  uint32_t position = 0;  ///< Of its first row.
  uint32_t rows = 0;
  uint32_t rows_without_output = 0;  ///< Of those rows, the first ones.
  bool is_decode = false;
  std::span<const ImageSpan> images;
};

/// What one step may still take: rows, rows of logits, and work.
///
/// Work bounds the step's time, which is what a request that arrives meanwhile must wait. RowCosts
/// gives its unit.
class StepBudget {
 public:
  enum class Use : uint8_t { alone, shared };

  StepBudget(const Model& model, Use use);

  uint64_t cost(const RowDemand& demand) const;
  uint64_t work_left() const { return work_; }

  /// A job's first decode row costs no work, so that every reply advances in every step.
  bool grant_free_row();

  /// Chunked prefill: returns as many of the rows as the step has room for. The first grant is
  /// large enough to be efficient, even if that overdraws the work. It never ends inside an image
  /// whose rows see each other.
  uint32_t grant(const RowDemand& demand);

 private:
  uint64_t row_cost(const RowDemand& demand) const;
  uint64_t output_cost(const RowDemand& demand) const;
  uint64_t affordable_rows(const RowDemand& demand) const;
  uint32_t with_whole_images(const RowDemand& demand, uint32_t rows, uint32_t fitting) const;

  const Model& model_;
  RowCosts costs_;
  uint32_t rows_;
  uint32_t outputs_;
  uint64_t work_;
  uint32_t least_rows_;  ///< Of the first grant.
};

}  // namespace tenon
