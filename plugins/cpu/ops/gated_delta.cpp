// Gated DeltaNet's linear attention, in its recurrent form for any number of rows.
//
// The columns of a head's state are independent, so lanes run over them, and a piece of work is a
// strip of them. A page holds each strip as [key_dim, columns]. It fits in L1, and stays there
// through all of a sequence's rows.

#include <algorithm>
#include <functional>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/kernels.hpp"
#include "ops/workspace.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;

constexpr int strip_vectors = isa::float_tile_vectors;
constexpr size_t strip_columns = strip_vectors * lanes;

/// What one row does to a strip.
struct Update {
  const float* query;
  const float* key;
  const float* value;
  float* y;
  float decay;
  float beta;
  float q_dot_k;
};

/// Updates `Vectors` vectors of `size` columns, from `column` on. `to` may be `from`.
///
/// Sᵀ q for the new state is decay * Sᵀ q + (q · k) delta for the old one. So one pass over the
/// state computes both Sᵀ k and Sᵀ q, and the two independent sums hide the latency of the FMAs.
template <int Vectors, class Size>
[[gnu::noinline]] void advance(Update update, const float* from, float* to, size_t depth,
                               size_t stride, size_t column, Size size) {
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
        pool_(plugin::from_handle<PagePool>(node.pool)),
        rate_(plugin::vector_of(node, 0)),
        bias_(plugin::vector_of(node, 1)),
        heads_(node.pool_desc->heads),
        key_dim_(node.inputs[1].columns / op_.key_heads),
        value_dim_(node.inputs[2].columns / heads_),
        decays_(shared<float>(limits.rows * heads_)),
        betas_(shared<float>(limits.rows * heads_)),
        q_dot_k_(shared<float>(size_t{limits.rows} * op_.key_heads)),
        products_(per_thread<float>(key_dim_)),
        state_(per_thread<float>(key_dim_ * strip_columns)) {}

  void run(const Call& call) const noexcept override {
    for (const uint32_t row : call.share(call.step.row_count)) prepare(call, row);
    call.barrier();
    const uint32_t sequences = call.step.sequence_count;
    const size_t strips = divide_up(value_dim_, strip_columns);
    call.distribute(static_cast<uint32_t>(heads_ * sequences * strips), [&](uint32_t item) {
      const auto pair = static_cast<uint32_t>(item / strips);
      recur(call, pair % sequences, pair / sequences, item % strips * strip_columns);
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

  Update update_of(const Call& call, size_t row, size_t head, size_t key_head,
                   size_t column) const {
    return {call.inputs[0][row] + key_head * key_dim_,
            call.inputs[1][row] + key_head * key_dim_,
            call.inputs[2][row] + head * value_dim_ + column,
            call.outputs[0][row] + head * value_dim_ + column,
            decays_.in(call)[row * heads_ + head],
            betas_.in(call)[row * heads_ + head],
            q_dot_k_.in(call)[row * op_.key_heads + key_head]};
  }

  /// Each row reads the state from where the last one left it, so nothing is copied.
  void recur(const Call& call, uint32_t sequence, size_t head, size_t column) const {
    const tenon_step& step = call.step;
    const size_t columns = std::min(strip_columns, value_dim_ - column);
    const size_t key_head = op_.head_order == TENON_HEADS_TILED ? head % op_.key_heads
                                                                : head / (heads_ / op_.key_heads);
    const auto strip_in = [&](uint32_t page) {
      if (page == TENON_NO_PAGE) return state_.in(call);
      return reinterpret_cast<float*>(pool_.page(page)) + (head * value_dim_ + column) * key_dim_;
    };
    const uint32_t source = step.resume_pages[sequence];
    float* from = strip_in(source);
    if (source == TENON_NO_PAGE) std::fill_n(from, key_dim_ * columns, 0.0F);

    const uint32_t end = step.row_offsets[sequence + 1];
    for (uint32_t row = step.row_offsets[sequence]; row < end; ++row) {
      if (row + 1 < end) prefetch_operands(update_of(call, row + 1, head, key_head, column));
      const Update update = update_of(call, row, head, key_head, column);
      float* to = strip_in(plugin::page_to_save(step, pool_.group, sequence, row));
      if (columns == strip_columns) {
        advance<strip_vectors>(update, from, to, key_dim_, strip_columns, 0,
                               std::integral_constant<size_t, lanes>{});
      } else {
        for_each_vector(columns, [&](size_t at, auto size) {
          advance<1>(update, from, to, key_dim_, columns, at, size);
        });
      }
      from = to;
    }
  }

  /// Rows lie too far apart for the hardware prefetcher.
  void prefetch_operands(const Update& update) const {
    for (size_t at = 0; at < key_dim_ * sizeof(float); at += cache_line) {
      prefetch<cache_line>(update.query, at);
      prefetch<cache_line>(update.key, at);
    }
    prefetch<strip_columns * sizeof(float)>(update.value, 0);
    prefetch<strip_columns * sizeof(float)>(update.y, 0);
  }

  tenon_gated_delta_attributes op_;
  const PagePool& pool_;
  const float* rate_;
  const float* bias_;
  size_t heads_;
  size_t key_dim_;
  size_t value_dim_;
  Region<float> decays_;   ///< [row, head]
  Region<float> betas_;    ///< [row, head]
  Region<float> q_dot_k_;  ///< [row, key head]
  Region<float> products_;
  Region<float> state_;  ///< A strip, between the rows that have a page to save it in.
};

}  // namespace

KernelPointer make_gated_delta(const tenon_node& node, const tenon_limits& limits,
                               KernelContext& context) {
  return std::make_unique<GatedDeltaKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
