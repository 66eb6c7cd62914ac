#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "ops/kernels.hpp"

namespace tenon::cpu {

// In a step of one row, every thread computes a row up to this wide redundantly. That is about a
// microsecond of work, which is what a barrier costs a large team.
inline constexpr uint32_t max_repeated_cheap = 8192;  ///< With one operation for each column.
inline constexpr uint32_t max_repeated_costly = 1024;

/// For columns that do not depend on each other. A piece is a cache line.
inline plugin::RowDivision by_column(uint32_t columns, uint32_t max_repeated) {
  constexpr uint32_t piece = 16;
  return {columns % piece == 0 ? columns / piece : 1, columns <= max_repeated};
}

inline plugin::RowDivision by_head(uint32_t columns, uint32_t head_dim) {
  return {columns / head_dim, columns == head_dim || columns <= max_repeated_costly};
}

inline constexpr plugin::RowDivision by_whole_row{};

/// A kernel that calls `body(call, part)` for each part of an output row.
template <class Body>
KernelPointer for_each_part(plugin::RowDivision division, Body body) {
  class PartKernel final : public plugin::RowKernel {
   public:
    PartKernel(plugin::RowDivision parts, Body work) : RowKernel(parts), body_(std::move(work)) {}
    void run_part(const plugin::Call& call, plugin::RowPart part) const noexcept override {
      body_(call, part);
    }

   private:
    Body body_;
  };
  return std::make_unique<PartKernel>(division, std::move(body));
}

/// Where a part begins in an operand that is as wide as the output.
inline float* start_of(plugin::RowPart part, const plugin::Rows& operand) {
  return operand[part.row] + part.begin;
}

}  // namespace tenon::cpu
