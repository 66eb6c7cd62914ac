// Gated DeltaNet's linear attention, in its recurrent form for any number of rows.

#include <algorithm>
#include <functional>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/kernels.hpp"
#include "ops/state_strips.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;

struct DeltaUpdate : StripOperands {
  float decay;
  float beta;
  float q_dot_k;
};

/// Sᵀ q for the new state is decay * Sᵀ q + (q · k) delta for the old one. So one pass over the
/// state computes both Sᵀ k and Sᵀ q, and the two independent sums hide the latency of the FMAs.
template <int Vectors, class Size>
[[gnu::noinline]] void advance(DeltaUpdate update, StripPass pass, Size size) {
  const auto [from, to, depth, stride, column] = pass;
  Floats state_by_key[Vectors] = {};
  Floats state_by_query[Vectors] = {};
  for (size_t i = 0; i < depth; ++i) {
    TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Floats state = load(from + i * stride + column + v * lanes, size);
      state_by_key[v] = fma(state, splat(update.key[i]), state_by_key[v]);
      state_by_query[v] = fma(state, splat(update.query[i]), state_by_query[v]);
    }
  }
  Floats delta[Vectors];
  TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
    const size_t at = column + v * lanes;
    delta[v] =
        fma(state_by_key[v], splat(-update.decay), load(update.value + at, size)) * update.beta;
    store(update.y + at, fma(delta[v], splat(update.q_dot_k), state_by_query[v] * update.decay),
          size);
  }
  for (size_t i = 0; i < depth; ++i) {
    const Floats key = splat(update.key[i]);
    TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
      const size_t at = i * stride + column + v * lanes;
      store(to + at, fma(delta[v], key, load(from + at, size) * update.decay), size);
    }
  }
}

class GatedDeltaKernel final : public RegionKernel {
 public:
  GatedDeltaKernel(const tenon_node& node, const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        op_(plugin::attributes_of<tenon_gated_delta_attributes>(node)),
        rate_(plugin::vector_of(node, 0)),
        bias_(plugin::vector_of(node, 1)),
        heads_(node.pool_desc->heads),
        key_dim_(node.inputs[1].columns / op_.key_heads),
        value_dim_(node.inputs[2].columns / heads_),
        decays_(shared<float>(limits.rows * heads_)),
        betas_(shared<float>(limits.rows * heads_)),
        q_dot_k_(shared<float>(size_t{limits.rows} * op_.key_heads)),
        products_(per_thread<float>(key_dim_)),
        strips_(node, key_dim_, value_dim_, per_thread<float>(key_dim_ * strip_columns)) {}

  void run(const Call& call) const noexcept override {
    for (const uint32_t row : call.share(call.step.row_count)) prepare(call, row);
    call.barrier();
    strips_.run(call, [&](size_t row, size_t head, size_t column) {
      return update_of(call, row, head, column);
    });
  }

 private:
  /// Computes a row's decay, beta and q · k, which all the strips of a head need.
  void prepare(const Call& call, size_t row) const {
    for_each_vector(heads_, [&](size_t at, auto size) {
      const Floats time = softplus(load(call.inputs[3][row] + at, size) + load(bias_ + at, size));
      store(decays_.in(call) + row * heads_ + at, exp(load(rate_ + at, size) * time), size);
      store(betas_.in(call) + row * heads_ + at, sigmoid(load(call.inputs[4][row] + at, size)),
            size);
    });
    float* products = products_.in(call);
    for (size_t head = 0; head < op_.key_heads; ++head) {
      const float* query = call.inputs[0][row] + head * key_dim_;
      std::transform(query, query + key_dim_, call.inputs[1][row] + head * key_dim_, products,
                     std::multiplies());
      q_dot_k_.in(call)[row * op_.key_heads + head] = sum_of(products, key_dim_);
    }
  }

  DeltaUpdate update_of(const Call& call, size_t row, size_t head, size_t column) const {
    const size_t key_head = op_.head_order == TENON_HEADS_TILED ? head % op_.key_heads
                                                                : head / (heads_ / op_.key_heads);
    return {{call.inputs[1][row] + key_head * key_dim_, call.inputs[0][row] + key_head * key_dim_,
             call.inputs[2][row] + head * value_dim_ + column,
             call.outputs[0][row] + head * value_dim_ + column},
            decays_.in(call)[row * heads_ + head],
            betas_.in(call)[row * heads_ + head],
            q_dot_k_.in(call)[row * op_.key_heads + key_head]};
  }

  tenon_gated_delta_attributes op_;
  const float* rate_;
  const float* bias_;
  size_t heads_;
  size_t key_dim_;
  size_t value_dim_;
  Region<float> decays_;   ///< [row, head]
  Region<float> betas_;    ///< [row, head]
  Region<float> q_dot_k_;  ///< [row, key head]
  Region<float> products_;
  StateStrips strips_;
};

}  // namespace

KernelPointer make_gated_delta(const tenon_node& node, const tenon_limits& limits,
                               KernelContext& context) {
  return std::make_unique<GatedDeltaKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
