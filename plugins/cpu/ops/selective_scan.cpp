// Mamba-2's selective scan, in its recurrent form for any number of rows.

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/kernels.hpp"
#include "ops/state_strips.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

struct ScanUpdate : StripOperands {
  float step;
  float decay;
  float skip;
};

/// One pass both updates the state and reads it.
template <int Vectors, class Size>
[[gnu::noinline]] void advance(ScanUpdate update, StripPass pass, Size size) {
  const auto [from, to, depth, stride, column] = pass;
  Floats stepped[Vectors];
  Floats y[Vectors];
  TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Floats x = load(update.value + column + v * lanes, size);
    stepped[v] = x * update.step;
    y[v] = x * update.skip;
  }
  for (size_t i = 0; i < depth; ++i) {
    const Floats b = splat(update.key[i]);
    const Floats c = splat(update.query[i]);
    TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
      const size_t at = i * stride + column + v * lanes;
      const Floats state = fma(stepped[v], b, load(from + at, size) * update.decay);
      store(to + at, state, size);
      y[v] = fma(state, c, y[v]);
    }
  }
  TENON_UNROLL for (int v = 0; v < Vectors; ++v) store(update.y + column + v * lanes, y[v], size);
}

class SelectiveScanKernel final : public RegionKernel {
 public:
  SelectiveScanKernel(const tenon_node& node, const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        rate_(plugin::vector_of(node, 0)),
        bias_(plugin::vector_of(node, 1)),
        skip_(plugin::vector_of(node, 2)),
        groups_(plugin::attributes_of<tenon_selective_scan_attributes>(node).groups),
        heads_(node.pool_desc->heads),
        head_dim_(node.inputs[0].columns / heads_),
        state_dim_(node.inputs[1].columns / groups_),
        steps_(shared<float>(limits.rows * heads_)),
        decays_(shared<float>(limits.rows * heads_)),
        strips_(node, state_dim_, head_dim_, per_thread<float>(state_dim_ * strip_columns)) {}

  void run(const plugin::Call& call) const noexcept override {
    for (const uint32_t row : call.share(call.step.row_count)) {
      for_each_vector(heads_, [&](size_t at, auto size) {
        const Floats step = softplus(load(call.inputs[3][row] + at, size) + load(bias_ + at, size));
        store(steps_.in(call) + row * heads_ + at, step, size);
        store(decays_.in(call) + row * heads_ + at, exp(load(rate_ + at, size) * step), size);
      });
    }
    call.barrier();
    strips_.run(call, [&](size_t row, size_t head, size_t column) {
      const size_t in_groups = head / (heads_ / groups_) * state_dim_;
      const size_t in_heads = head * head_dim_ + column;
      return ScanUpdate{{call.inputs[1][row] + in_groups, call.inputs[2][row] + in_groups,
                         call.inputs[0][row] + in_heads, call.outputs[0][row] + in_heads},
                        steps_.in(call)[row * heads_ + head],
                        decays_.in(call)[row * heads_ + head],
                        skip_[head]};
    });
  }

 private:
  const float* rate_;
  const float* bias_;
  const float* skip_;
  size_t groups_;
  size_t heads_;
  size_t head_dim_;
  size_t state_dim_;
  Region<float> steps_;   ///< [row, head]
  Region<float> decays_;  ///< [row, head]
  StateStrips strips_;
};

}  // namespace

KernelPointer make_selective_scan(const tenon_node& node, const tenon_limits& limits,
                                  KernelContext& context) {
  return std::make_unique<SelectiveScanKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
