// One warp's online softmax on tensor cores: 16 queries, a page at a time. Scores are in powers of
// two. What a query gets from a page depends only on the positions that it sees.
#pragma once

#include "kernels/math.hpp"
#include "kernels/visibility.hpp"
#include "mma/block.hpp"

namespace tenon::gpu {

TENON_CONSTANT float log2_e = 1.44269502F;

/// The 16-bit floats of attention's mmas. A quantized cache takes bf16, since its elements can be
/// too small for f16.
template <bool IsQuantized>
struct Narrow {
  TENON_DEVICE static uint32_t pair(float low, float high) {
    return IsQuantized ? bf16_pair(low, high) : f16_pair(low, high);
  }
  TENON_DEVICE static void mma(Chunk a, uint32_t b0, uint32_t b1, float* sums) {
    IsQuantized ? mma_bf16(a, b0, b1, sums) : mma_f16(a, b0, b1, sums);
  }

  /// The top bit of each of a pair whose exponent is all ones.
  TENON_DEVICE static uint32_t non_finite(uint32_t two) {
    constexpr uint32_t one = IsQuantized ? 0x00800080 : 0x04000400;
    return ((two & (0x80008000 - one)) + one) & 0x80008000;
  }
};

/// In a stage, a page's keys or values are in chunks of 8 dimensions for each of its slots.
TENON_CONSTANT uint32_t page_chunk_bytes = page_tokens * chunk_bytes;

/// A query's softmax so far, without its weighted sum.
struct Normalizer {
  float reference;  ///< What was subtracted from each score, or minus infinity for no scores.
  float sum;

  TENON_DEVICE static Normalizer empty() { return {minus_infinity(), 0}; }
  TENON_DEVICE static Normalizer of_sink(Pointer<float> sinks, uint32_t head) {
    return sinks.exists() ? Normalizer{sinks[head] * log2_e, 1} : empty();
  }

  TENON_DEVICE float shift() const { return reference == minus_infinity() ? 0 : reference; }

  /// How the weighted sums of two parts combine. An empty later part changes no bit.
  struct Blend {
    float earlier, later;

    TENON_DEVICE float operator()(float a, float b) const { return fma(b, later, a * earlier); }
  };

  TENON_DEVICE Blend merge(Normalizer later) {
    const float before = reference;
    reference = fmaxf(before, later.reference);
    const Blend blend{fast_exp2(before - shift()), fast_exp2(later.reference - shift())};
    sum = blend(sum, later.sum);
    return blend;
  }
};

/// The sign of a zero, and whether an infinite value gave a NaN, depend on the tile's other
/// queries, so neither is kept.
TENON_DEVICE Four normalized(Four weighted, float sum) {
  for (float& x : weighted.values) {
    x = fma(x, fast_reciprocal(sum), 0.0F);
    if (!is_finite(x)) x = float_of(0x7fc00000);
  }
  return weighted;
}

/// A bit for each slot of the page from `first` that a row sees. `last` is its last_visible().
TENON_DEVICE uint32_t seen_slots(const Attention& a, uint32_t first, uint32_t row, uint32_t last) {
  const auto below = [&](uint32_t end) {
    return uint32_t((uint64_t{1} << smaller(larger(end, first) - first, page_tokens)) - 1);
  };
  return below(last + 1) & (~below(window_start(a, row)) | below(a.op.leading));
}

/// The softmax of one KV split. A lane has two queries, g and g + 8.
template <uint32_t Dims, bool IsQuantized>
class SplitSoftmax {
  static constexpr AttentionShape shape{Dims};
  using Type = Narrow<IsQuantized>;

  /// A reference rises only when a score is this far above it, so that the sums are seldom
  /// rescaled.
  static constexpr float headroom = 8;

 public:
  static constexpr uint32_t value_chunks = shape.value_dims() / 8;

  TENON_DEVICE void clear() {
    rows[0] = rows[1] = Normalizer::empty();
    TENON_UNROLL for (uint32_t i = 0; i < 4 * value_chunks; ++i) sums[i / 4][i % 4] = 0;
  }

  /// `seen` has a bit for each slot that a query sees.
  TENON_DEVICE void add_page(const tenon_attention_attributes& op, uint32_t stage,
                             const uint32_t* seen, const Chunk* queries, ThreadIndex tid) {
    const uint32_t lane = tid.lane();
    const uint32_t keys =
        stage + lane / 8 % 2 * page_chunk_bytes + (lane / 16 * 8 + lane % 8) * chunk_bytes;
    float scores[4][4] = {};
    TENON_UNROLL for (uint32_t i = 0; i < Dims / 8; ++i) {
      const uint32_t k = i / 2, n = i % 2 * 2;
      const Chunk two = load_matrices(keys + 2 * k * page_chunk_bytes + 8 * n * chunk_bytes);
      Type::mma(queries[k], two.x, two.y, scores[n]);
      Type::mma(queries[k], two.z, two.w, scores[n + 1]);
    }
    if (op.soft_cap != 0) {
      const float inward = 2 * log2_e * op.scale * fast_reciprocal(op.soft_cap);
      for_each(scores, [&](float& x, auto...) {
        x = fma(-2, fast_reciprocal(fast_exp2(x * inward) + 1), 1);  // tanh
      });
    }
    const float factor = (op.soft_cap != 0 ? op.soft_cap : op.scale) * log2_e;
    for_each(scores, [&](float& x, auto...) { x *= factor; });
    if ((seen[0] & seen[1]) != ~0U) {
      const uint32_t first = Lane(tid).column(0);
      for_each(scores, [&](float& x, uint32_t n, uint32_t i) {
        if ((seen[i / 2] >> first & 1U << (8 * n + i % 2)) == 0) x = minus_infinity();
      });
    }
    exponentiate(scores);

    const uint32_t values = stage + Dims / 8 * page_chunk_bytes + lane * chunk_bytes;
    const Chunk early = as_fragment(scores), late = as_fragment(scores + 2);
    TENON_UNROLL for (uint32_t c = 0; c < value_chunks; ++c) {
      const Chunk v = load_matrices_transposed(values + c * page_chunk_bytes);
      Type::mma(early, v.x, v.y, sums[c]);
      Type::mma(late, v.z, v.w, sums[c]);
    }
  }

  /// An mma would multiply a hidden NaN by its weight of zero. So in a page that some query sees
  /// only in part, the block replaces such values by zeros, and spoils the sums that do see one.
  /// `masks` has room for a word for each dimension.
  TENON_DEVICE void take_out_non_finite(uint32_t stage, const uint32_t* seen, uint32_t masks,
                                        ThreadIndex tid) {
    const uint32_t values = stage + Dims / 8 * page_chunk_bytes;
    uint32_t found = 0;
    TENON_UNROLL for (uint32_t i = 0; i < value_chunks * page_tokens; i += block_threads) {
      const Chunk v = shared_at<Chunk>(values + (i + tid.index) * chunk_bytes);
      TENON_UNROLL for (uint32_t j = 0; j < 4; ++j) found |= Type::non_finite(word_of(v, j));
    }
    if (!any_thread(found != 0)) return;
    if (const uint32_t dim = tid.index; dim < 8 * value_chunks) {
      uint32_t slots = 0;
      TENON_ROLLED for (uint32_t slot = 0; slot < page_tokens; ++slot) {
        uint16_t& value = shared_at<uint16_t>(values + dim / 8 * page_chunk_bytes +
                                              slot * chunk_bytes + dim % 8 * 2);
        if (Type::non_finite(value) == 0) continue;
        value = 0;
        slots |= 1U << slot;
      }
      shared_at<uint32_t>(masks + 4 * dim) = slots;
    }
    barrier();
    TENON_UNROLL for (uint32_t i = 0; i < 4 * value_chunks; ++i) {
      const uint32_t slots = shared_at<uint32_t>(masks + 4 * (i / 4 * 8 + Lane(tid).column(i % 2)));
      if ((slots & seen[i % 4 / 2]) != 0) sums[i / 4][i % 4] = float_of(0x7fc00000);
    }
  }

  /// A lane has only its own slots' part of each sum until now.
  TENON_DEVICE void close() {
    rows[0].sum = sum_of_lanes<4>(rows[0].sum);
    rows[1].sum = sum_of_lanes<4>(rows[1].sum);
  }

  Normalizer rows[2];
  float sums[value_chunks][4];

 private:
  template <class Body>
  TENON_DEVICE static void for_each(float (&scores)[4][4], const Body& body) {
    TENON_UNROLL for (uint32_t i = 0; i < 16; ++i) body(scores[i / 4][i % 4], i / 4, i % 4);
  }

  TENON_DEVICE void exponentiate(float (&scores)[4][4]) {
    float largest[2] = {minus_infinity(), minus_infinity()};
    for_each(scores, [&](float x, auto, uint32_t i) { largest[i / 2] = fmaxf(largest[i / 2], x); });
    float drops[2];
    TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
      TENON_UNROLL for (uint32_t distance = 1; distance < 4; distance *= 2) {
        largest[r] = fmaxf(largest[r], float_of(shuffle_xor(bits_of(largest[r]), distance)));
      }
      const float before = rows[r].reference;
      const bool rises = largest[r] > before + headroom;
      if (rises) rows[r].reference = largest[r];
      drops[r] = rises && before != minus_infinity() ? before - largest[r] : 0;
    }
    if (any_lane(drops[0] != 0 || drops[1] != 0)) {
      const float factors[2] = {fast_exp2(drops[0]), fast_exp2(drops[1])};
      TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) rows[r].sum *= factors[r];
      TENON_UNROLL for (uint32_t i = 0; i < 4 * value_chunks; ++i) {
        sums[i / 4][i % 4] *= factors[i % 4 / 2];
      }
    }
    for_each(scores, [&](float& x, auto, uint32_t i) {
      x = fast_exp2(x - rows[i / 2].shift());
      rows[i / 2].sum += x;
    });
  }

  /// The results of two mmas are the A of the next.
  TENON_DEVICE static Chunk as_fragment(const float (*two)[4]) {
    return {Type::pair(two[0][0], two[0][1]), Type::pair(two[0][2], two[0][3]),
            Type::pair(two[1][0], two[1][1]), Type::pair(two[1][2], two[1][3])};
  }
};

}  // namespace tenon::gpu
