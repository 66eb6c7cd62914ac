// compress. A page holds an online softmax for each column of the input, as [3, columns].

#include <algorithm>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/kernels.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {
namespace {

/// A softmax-weighted mean in each lane.
struct PooledLanes {
  Floats max_gate{};
  Floats sum_exp{};  ///< 0 while it is empty.
  Floats sum{};

  void add(Floats gate, Floats value) {
    const Floats largest = ((sum_exp == 0) | (gate > max_gate)) ? gate : max_gate;
    const Floats earlier = sum_exp == 0 ? Floats{} : exp(max_gate - largest);
    const Floats weight = exp(gate - largest);
    *this = {largest, fma(sum_exp, earlier, weight), fma(sum, earlier, weight * value)};
  }
};

class CompressKernel final : public plugin::Kernel {
 public:
  explicit CompressKernel(const tenon_node& node)
      : pool_(plugin::from_handle<PagePool>(node.pool)),
        op_(plugin::attributes_of<tenon_compress_attributes>(node)),
        bias_(plugin::vector_of(node, 0)),
        inputs_(node.inputs[0].columns),
        outputs_(node.outputs[0].columns) {}

  /// A piece of work is a cache line of one sequence's columns.
  void run(const plugin::Call& call) const noexcept override {
    const auto pieces = static_cast<uint32_t>(divide_up(outputs_, virtual_lanes));
    for (const uint32_t item : call.share(pieces * call.step.sequence_count)) {
      const size_t first = item % pieces * virtual_lanes;
      for_each_vector(std::min(virtual_lanes, outputs_ - first), [&](size_t at, size_t size) {
        pool_columns(call, item / pieces, first + at, size);
      });
    }
  }

 private:
  float* state(uint32_t page, size_t column) const {
    return reinterpret_cast<float*>(pool_.page(page)) + column;
  }

  void pool_columns(const plugin::Call& call, uint32_t sequence, size_t column, size_t size) const {
    const tenon_step& step = call.step;
    PooledLanes halves[2];
    const uint32_t source = step.resume_pages[sequence];
    for (size_t half = 0; half <= op_.overlaps && source != TENON_NO_PAGE; ++half) {
      const float* from = state(source, half * outputs_ + column);
      halves[half] = {load(from, size), load(from + inputs_, size), load(from + 2 * inputs_, size)};
    }
    for (uint32_t row = step.row_offsets[sequence]; row < step.row_offsets[sequence + 1]; ++row) {
      const size_t phase = step.positions[row] % op_.stride;
      if (phase == 0) {
        halves[1] = halves[0];
        halves[0] = {};
      }
      const uint32_t target = plugin::page_to_save(step, pool_.group, sequence, row);
      for (size_t half = 0; half <= op_.overlaps; ++half) {
        const size_t at = half * outputs_ + column;
        halves[half].add(
            load(call.inputs[1][row] + at, size) + load(bias_ + phase * inputs_ + at, size),
            load(call.inputs[0][row] + at, size));
        if (target == TENON_NO_PAGE) continue;
        store(state(target, at), halves[half].max_gate, size);
        store(state(target, at + inputs_), halves[half].sum_exp, size);
        store(state(target, at + 2 * inputs_), halves[half].sum, size);
      }
      const PooledLanes& current = halves[op_.overlaps];
      store(call.outputs[0][row] + column, current.sum / current.sum_exp, size);
    }
  }

  const PagePool& pool_;
  tenon_compress_attributes op_;
  const float* bias_;
  size_t inputs_;
  size_t outputs_;
};

}  // namespace

KernelPointer make_compress(const tenon_node& node, const tenon_limits& /*limits*/,
                            KernelContext& /*context*/) {
  return std::make_unique<CompressKernel>(node);
}

}  // namespace tenon::cpu
