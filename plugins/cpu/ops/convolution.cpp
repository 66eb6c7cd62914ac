// causal_conv1d. A page holds the latest inputs, oldest first, as [taps - 1, columns].

#include <algorithm>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "ops/kernels.hpp"
#include "ops/workspace.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {
namespace {

/// A piece of work is this many columns of one sequence.
constexpr size_t piece_columns = 256;

class ConvolutionKernel final : public RegionKernel {
 public:
  ConvolutionKernel(const tenon_node& node, uint32_t threads)
      : RegionKernel(threads),
        pool_(plugin::from_handle<PagePool>(node.pool)),
        filter_(plugin::vector_of(node, 0)),
        bias_(plugin::vector_of(node, 1)),
        past_(plugin::attributes_of<tenon_causal_conv1d_attributes>(node).taps - 1),
        columns_(node.inputs[0].columns),
        earlier_(per_thread<float>(past_ * piece_columns)) {}

  void run(const plugin::Call& call) const noexcept override {
    const uint32_t sequences = call.step.sequence_count;
    const auto pieces = static_cast<uint32_t>(divide_up(columns_, piece_columns));
    for (const uint32_t item : call.share(pieces * sequences)) {
      filter(call, item % sequences, item / sequences * piece_columns);
    }
  }

 private:
  float* state(uint32_t page, size_t age, size_t column) const {
    return reinterpret_cast<float*>(pool_.page(page)) + age * columns_ + column;
  }

  void filter(const plugin::Call& call, uint32_t sequence, size_t column) const {
    const tenon_step& step = call.step;
    const size_t count = std::min(piece_columns, columns_ - column);

    // A copy, since the page may be overwritten while later rows still need it.
    float* earlier = earlier_.in(call);
    const uint32_t source = step.resume_pages[sequence];
    for (size_t i = 0; i < past_; ++i) {
      float* to = earlier + i * piece_columns;
      source == TENON_NO_PAGE ? std::fill_n(to, count, 0.0F)
                              : std::copy_n(state(source, i, column), count, to);
    }

    const uint32_t first = step.row_offsets[sequence];
    for (uint32_t row = first; row < step.row_offsets[sequence + 1]; ++row) {
      const auto input = [&](size_t tap) -> const float* {
        const size_t index = row - first + tap;
        return index < past_ ? earlier + index * piece_columns
                             : call.inputs[0][row + tap - past_] + column;
      };
      float* y = call.outputs[0][row] + column;
      bias_ == nullptr ? std::fill_n(y, count, 0.0F) : std::copy_n(bias_ + column, count, y);
      for (size_t tap = 0; tap <= past_; ++tap) {
        const float* x = input(tap);
        const float* factors = filter_ + tap * columns_ + column;
        for_each_vector(count, [&](size_t at, auto size) {
          store(y + at, fma(load(factors + at, size), load(x + at, size), load(y + at, size)),
                size);
        });
      }
      const uint32_t target = plugin::page_to_save(step, pool_.group, sequence, row);
      if (target == TENON_NO_PAGE) continue;
      for (size_t i = 0; i < past_; ++i) std::copy_n(input(i + 1), count, state(target, i, column));
    }
  }

  const PagePool& pool_;
  const float* filter_;
  const float* bias_;
  size_t past_;
  size_t columns_;
  Region<float> earlier_;
};

}  // namespace

KernelPointer make_causal_conv1d(const tenon_node& node, const tenon_limits& /*limits*/,
                                 KernelContext& context) {
  return std::make_unique<ConvolutionKernel>(node, context.threads);
}

}  // namespace tenon::cpu
