// The GEMM of quantized weights. They stay packed in shared memory, and are decoded in registers.
#pragma once

#include "mma/gemm.hpp"
#include "mma/int8_fragments.hpp"

namespace tenon::gpu {

/// One row's words of half a panel in a stage: the halves of its planes, and then all its scales.
class StagedWords {
 public:
  TENON_DEVICE StagedWords(Layout layout, uint32_t strip, uint32_t row)
      : chunks_(strip + row * chunk_bytes), scales_(strip + code_bytes(layout) / 2 + row * 4) {}

  TENON_DEVICE uint32_t code(uint32_t bits_below, uint32_t bits, uint32_t in_chunk,
                             uint32_t index) const {
    const uint32_t chunk = bits_below + in_chunk % bits;
    return shared_at<uint32_t>(chunks_ + chunk * strip_rows * chunk_bytes + index * 4);
  }
  TENON_DEVICE uint32_t scale(uint32_t index) const {
    return shared_at<uint32_t>(scales_ + index * strip_rows * 4);
  }

 private:
  uint32_t chunks_;
  uint32_t scales_;
};

/// Only the decoding has a copy for each format, which keeps the kernel small.
template <uint32_t Group, bool HasMinimums>
class Int8Product {
 public:
  static constexpr GemmShape shape = int8_tile;
  static constexpr uint32_t fragments = shape.items / mma_items;
  static constexpr bool is_asynchronous = false;

  TENON_DEVICE Int8Product(const MmaMatmul& a, const MatmulBlock& block, ThreadIndex tid)
      : tid_(tid),
        format_(block.target.format),
        count_(block.items.count),
        strip_bytes_(a.strip_bytes),
        strips_at_(staged_items_bytes(shape, a.matmul.tile_items) +
                   tid.warp() * shape.warp_strips * a.strip_bytes) {
    const Layout layout = layout_of(format_);
    low_bits_ = layout.low_bits;
    high_bits_ = layout.high_bits;
    strip_ = block.strip(layout, shape.warp_strips * tid.warp() + tid.lane() / copiers);
    TENON_UNROLL for (uint32_t i = 0; i < copied_items; ++i) {
      inputs_[i] = a.matmul.rounded.slice(block.input(copied_item(i)), 0).address +
                   tid.index % 4 * chunk_bytes;
    }
  }

  TENON_DEVICE void prefetch_panels(uint32_t first, uint32_t count) const {
    if (count == 0) return;
    prefetch<copiers>(strip_.panel(first), count * strip_.panel_bytes, tid_.lane() % copiers);
  }

  /// Four threads copy an item's slice, and a warp copies its own strips.
  TENON_DEVICE void copy(uint32_t stage, uint32_t slice) const {
    TENON_UNROLL for (uint32_t i = 0; i < copied_items; ++i) {
      if (copied_item(i) >= count_) continue;
      const uint32_t item = copied_item(i), chunk = tid_.index % 4;
      const uint64_t from = inputs_[i] + slice * slice_words * 4;
      copy_async(stage + codes_at(item, 0, chunk), from);
      copy_async(stage + codes_at(item, 1, chunk), from + 4 * chunk_bytes);
      copy_async(stage + floats_at(item) + chunk * chunk_bytes, from + 8 * chunk_bytes);
    }
    const uint32_t own = tid_.lane() % copiers * chunk_bytes;
    const uint32_t to = stage + strips_at_ + tid_.lane() / copiers * strip_bytes_ + own;
    const uint64_t from = strip_.panel(slice / 2) + own;
    const uint32_t low = low_bits_ * piece, high = high_bits_ * piece;
    const uint32_t scales = strip_.panel_bytes - 2 * (low + high);
    copy_pieces<8>(to, from + slice % 2 * low, low, own);
    copy_pieces<2>(to + low, from + 2 * low + slice % 2 * high, high, own);
    copy_pieces<5>(to + low + high, from + 2 * (low + high), scales, own);
  }

  TENON_DEVICE void publish() const {}
  TENON_DEVICE void complete(float (& /*sums*/)[shape.warp_strips][fragments][4]) const {}

  template <class StartCopy>
  TENON_DEVICE void multiply(uint32_t stage, uint32_t slice,
                             float (&sums)[shape.warp_strips][fragments][4],
                             const StartCopy& start_copy) const {
    start_copy();
    TENON_ROLLED for (uint32_t part = 0; part < slice_columns / columns; ++part) {
      Int8Weights<Group> weights[shape.warp_strips];
      decode(stage, slice % 2 * slice_columns | part % 2 * columns, weights);
      TENON_UNROLL for (uint32_t n = 0; n < fragments; ++n) {
        if (n % TENON_GEMM_FRAGMENTS == 0 && n != 0 && n * mma_items >= count_) break;
        const Int8Inputs<Group> inputs =
            load_inputs(stage + n * mma_items * shape.item_bytes, part);
        TENON_UNROLL for (uint32_t s = 0; s < shape.warp_strips; ++s) {
          add_products<HasMinimums>(weights[s], inputs, sums[s][n]);
        }
      }
    }
  }

 private:
  static constexpr uint32_t columns = fragment_groups * Group;
  static constexpr uint32_t piece = strip_rows * chunk_bytes;
  static constexpr uint32_t copiers = warp_lanes / shape.warp_strips;  ///< Of each strip.
  static constexpr uint32_t copied_items = 4 * shape.items / int8_tile_threads;

  TENON_DEVICE uint32_t copied_item(uint32_t i) const {
    return (i * int8_tile_threads + tid_.index) / 4;
  }

  template <uint32_t Most>
  TENON_DEVICE static void copy_pieces(uint32_t to, uint64_t from, uint32_t bytes, uint32_t own) {
    TENON_UNROLL for (uint32_t at = 0; at < Most * piece; at += copiers * chunk_bytes) {
      if (at + own < bytes) copy_async(to + at, from + at);
    }
  }

  TENON_DEVICE void decode(uint32_t stage, uint32_t column, Int8Weights<Group>* weights) const {
    // Otherwise every format's offsets would be worked out before the loop, and held in registers.
    ThreadIndex tid = tid_;
    pin(tid.index);
    const Lane lane(tid);
    with_integer_format(format_, [&]<Format Of>() TENON_INLINED {
      constexpr Layout layout = layout_of(Of);
      if constexpr (layout.group == Group && layout.has_minimums == HasMinimums) {
        TENON_UNROLL for (uint32_t s = 0; s < shape.warp_strips; ++s) {
          const auto row = [&](uint32_t own) {
            const StagedWords words(layout_of(Of), stage + strips_at_ + s * strip_bytes_, own);
            return FixedPanel<Of, StagedWords>({}, strip_.matrix, words);
          };
          weights[s].decode(row(lane.g), row(lane.g + 8), column, lane);
        }
      } else {
        __builtin_unreachable();
      }
    });
  }

  /// Eight items have their codes together, and then their floats. Against bank conflicts, odd
  /// items swap the halves of their codes, and the floats are padded.
  TENON_DEVICE static uint32_t codes_at(uint32_t item, uint32_t half, uint32_t chunk) {
    return item / 8 * 8 * shape.item_bytes + item % 8 * slice_columns +
           (4 * (half ^ item % 2) + chunk) * chunk_bytes;
  }
  TENON_DEVICE static uint32_t floats_at(uint32_t item) {
    return item / 8 * 8 * shape.item_bytes + 8 * slice_columns +
           item % 8 * (shape.item_bytes - slice_columns);
  }

  TENON_DEVICE Int8Inputs<Group> load_inputs(uint32_t items, uint32_t part) const {
    const Lane lane(tid_);
    Int8Inputs<Group> inputs;
    inputs.template fill<HasMinimums>(
        part,
        [&](uint32_t half) { return shared_at<Chunk>(items + codes_at(lane.g, half, lane.t)); },
        [&]<class Element>(uint32_t item, uint32_t word) {
          const uint32_t own =
              item < 2 ? floats_at(lane.column(item)) : floats_at(lane.g) + 4 * lane.t;
          return shared_at<Element>(items + own + 4 * (word - slice_scales));
        });
    return inputs;
  }

  ThreadIndex tid_;
  Format format_;
  uint32_t count_;
  uint32_t strip_bytes_;
  uint32_t strips_at_;  ///< The warp's, in a stage.
  uint32_t low_bits_;
  uint32_t high_bits_;
  Strip strip_;  ///< The one that this thread copies.
  uint64_t inputs_[copied_items];
};

TENON_DEVICE void run(const MmaGemmInt8& a, ThreadIndex tid) {
  const ItemTile items = MatmulBlock::items_of(a, tid);
  if (items.count == 0) return;
  const MatmulBlock block(a, items, tid);
  const Layout layout = layout_of(block.target.format);
  if (layout.group == 32 && layout.has_minimums) {
    Gemm<Int8Product<32, true>>(a, block, tid).run();
  } else if (layout.group == 32) {
    Gemm<Int8Product<32, false>>(a, block, tid).run();
  } else if (layout.has_minimums) {
    Gemm<Int8Product<16, true>>(a, block, tid).run();
  } else {
    Gemm<Int8Product<16, false>>(a, block, tid).run();
  }
  finish_gemm<Int8Product<32, false>>(a, MatmulBlock::anew(a, tid), tid);
}

}  // namespace tenon::gpu
