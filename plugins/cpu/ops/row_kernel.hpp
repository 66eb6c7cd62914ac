#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "ops/kernels.hpp"

namespace tenon::cpu {

/// A kernel that calls `body(call, row)` for each output row.
template <class Body>
KernelPointer for_each_row(Body body) {
  class RowKernel final : public plugin::Kernel {
   public:
    explicit RowKernel(Body work) : body_(std::move(work)) {}
    void run(const plugin::Call& call) const noexcept override {
      for (const uint32_t row : call.share(call.outputs[0].count)) body_(call, row);
    }

   private:
    Body body_;
  };
  return std::make_unique<RowKernel>(std::move(body));
}

}  // namespace tenon::cpu
