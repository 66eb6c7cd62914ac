// The arguments of each kernel: one struct, with the kernel's name. `grid` says what the x, y and z
// of a thread block stand for.
#pragma once

#include <tenon/abi/ops.h>

#include "kernels/common.hpp"
#include "kernels/layout.hpp"
#include "kernels/step.hpp"

/// Each portable kernel, with the threads of its blocks.
#define TENON_KERNELS(X)              \
  X(Embed, block_threads)             \
  X(SelectRows, block_threads)        \
  X(Argmax, matmul_threads)           \
  X(Norm, matmul_threads)             \
  X(Activate, block_threads)          \
  X(Arithmetic, block_threads)        \
  X(CopyRuns, block_threads)          \
  X(Rope, block_threads)              \
  X(GemvInt8, matmul_threads)         \
  X(GemmInt8, matmul_threads)         \
  X(GemvF32, matmul_threads)          \
  X(GemmF32, matmul_threads)          \
  X(AddSegments, block_threads)       \
  X(LoraDown, block_threads)          \
  X(LoraUp, block_threads)            \
  X(Route, block_threads)             \
  X(SigmoidRoute, block_threads)      \
  X(SortItems, matmul_threads)        \
  X(ClearForeign, block_threads)      \
  X(Combine, block_threads)           \
  X(KvWrite, block_threads)           \
  X(PrepareHeads, block_threads)      \
  X(Attention, block_threads)         \
  X(MergeKvSplits, block_threads)     \
  X(LatentWrite, block_threads)       \
  X(LatentAttention, block_threads)   \
  X(MergeLatentSplits, block_threads) \
  X(Convolution, block_threads)       \
  X(GatedDelta, block_threads)        \
  X(SelectiveScan, block_threads)     \
  X(ReadMemory, matmul_threads)

namespace tenon {
namespace gpu {

/// Activations as matmuls read them, padded with zeros to whole panels. Either form may be absent.
struct Rounded {
  Pointer<uint32_t> int8;  ///< In slices.
  Pointer<uint32_t> bf16;
  uint32_t panels;

  /// If so, the quads of each two runs are transposed, so that a lane has its four in one chunk.
  uint32_t is_for_mma;

#ifdef TENON_DEVICE
  TENON_DEVICE Pointer<uint32_t> slice(uint32_t row, uint32_t index) const {
    return int8 + (uint64_t(row) * panels * panel_slices + index) * slice_words;
  }
  TENON_DEVICE Pointer<uint32_t> pairs(uint32_t row) const {
    return bf16 + uint64_t(row) * panels * (panel_columns / 2);
  }
#endif
};

/// A kernel's output, in each form that has a reader.
struct Result {
  Rows floats;
  Rounded rounded;
};

struct DeviceMatrix {
  uint64_t address;
  Pointer<float> bias;
  Pointer<uint32_t> order;   ///< The act-order permutation, if there is one.
  Pointer<uint32_t> points;  ///< Of a lattice, with a byte for each level.
  uint64_t spans;
};

/// The local id of an expert that another node holds.
TENON_CONSTANT uint32_t foreign_expert = 0xffffffff;

/// An *item* is one row's use of one matrix. A dense matmul has one for each row, and an MoE layer
/// has top_k for each row.
struct Items {
  Step step;
  Rows top_k_ids;               ///< Absent without experts. Its columns are top_k, or else 1.
  Pointer<uint32_t> local_ids;  ///< By expert id: its index in the node, or `foreign_expert`.
  uint32_t ids;
};

/// One matrix, or a table with one for each expert.
struct Matrices {
  DeviceMatrix only;
  Pointer<uint64_t> table;
};

/// grid: row, runs.
struct Embed {
  Step step;
  DeviceMatrix table;
  Format format;
  uint32_t index_field;
  Rows y;
};

/// grid: row, columns.
struct SelectRows {
  Step step;
  Rows x, y;
};

/// grid: row.
struct Argmax {
  Step step;
  Rows x, y;
};

/// Up to this width, a warp is enough for a run of a norm.
TENON_CONSTANT uint32_t narrow_norm = 256;

/// The norm of x, or of sum = x + addend. grid: teams, each with one run of `op.width` columns.
struct Norm {
  Step step;
  tenon_norm_attributes op;
  uint32_t team;  ///< Threads: a warp, or the block.
  Pointer<float> gain, bias;
  Rows x, addend, sum;
  Result y;  ///< Rounded only if a run is a whole row.
};

/// The activation for input that is only to be permuted or rounded.
TENON_CONSTANT uint32_t no_activation = 0xffffffff;

/// grid: item, quads of columns.
struct Activate {
  Items items;
  tenon_activation_attributes op;
  uint32_t items_per_input;  ///< Consecutive items that read the same row of x.
  Matrices ordered_as;
  Rows x, factor;
  Result y;
};

/// The last two give `a` in a row that is not supplied.
enum class Operation : uint32_t { add, multiply, take_supplied, add_supplied };

/// grid: row, columns. Each column of `b` stands for an equal run of those of `a`.
struct Arithmetic {
  Step step;
  Operation operation;
  Rows a, b, y;
};

/// Copies each run of `width` columns of x to its place in y. grid: row, the columns of x.
struct CopyRuns {
  Step step;
  uint32_t width;
  uint32_t y_width;  ///< From one run's place to the next.
  Rows x, y;
};

struct Rotations {
  tenon_rope_attributes op;
  uint32_t pairs;
  Pointer<float> frequencies;
  Pointer<float> axes;  ///< Absent without M-RoPE.
};

/// grid: row, the pairs and copied columns of all heads.
struct Rope {
  Step step;
  Rotations by;
  Rows x, y;
};

/// The weight and the output of one matmul.
struct Target {
  Matrices matrices;
  Rows y;  ///< By item.
  Format format;
  uint32_t first_block;
};

TENON_CONSTANT uint32_t max_targets = 3;
TENON_CONSTANT uint32_t max_panels = 256;
TENON_CONSTANT uint32_t tile_size = 64;

/// The items of an MoE layer, sorted by expert and cut into tiles.
struct ExpertTiles {
  Pointer<uint32_t> items;
  Pointer<uint32_t> tiles;  ///< Their count, and then each one's expert, first item and count.
};

/// Up to three matmuls on one input, such as QKV, or the gate and up projections of an MLP with
/// their activation.
///
/// The portable GEMV and GEMM add in the same order. A panel's sum takes its columns, a segment's
/// takes its panels' sums, and the result takes the segments' sums and then the bias. Each starts
/// from zero, and goes in ascending order.
struct MatmulArguments {
  Items items;
  uint32_t items_per_input;
  uint32_t block_outputs;
  uint32_t tile_items;
  Rows x;  ///< A kernel for rounded inputs reads only its width.
  Rounded rounded;
  Target first, second, third;
  ExpertTiles sorted;  ///< Without it, each item of an MoE layer is a tile.

  /// If so, a block has the same `block_outputs` of the first two targets, and stores only
  /// f(first) * second, in `hidden`.
  uint32_t is_gated;
  tenon_activation_attributes activation;
  Result hidden;
};

/// grid: item, the targets' blocks of strips. Items are adjacent, so they share weights in the L2
/// cache.
struct GemvInt8 {
  MatmulArguments matmul;
};
struct GemvF32 {
  MatmulArguments matmul;
};

/// With split-K, each segment of a dense GEMM has a block of its own. AddSegments adds their sums
/// in a second launch, since Metal has no fence between the blocks of one.
struct SplitK {
  Pointer<float> partials;  ///< [item, tile of outputs, segment, output]. Absent without split-K.
  uint32_t output_tiles;
  uint32_t segments;
};

/// grid: tile of items, the targets' tiles of outputs, segment.
struct GemmInt8 {
  MatmulArguments matmul;
  SplitK split;
};
struct GemmF32 {
  MatmulArguments matmul;
  SplitK split;
};

TENON_CONSTANT uint32_t added_items = block_threads / tile_size;

/// grid: `added_items` items, the targets' tiles of outputs.
struct AddSegments {
  MatmulArguments matmul;
  SplitK split;
};

/// Three words for each adapter: the addresses of its down and up matrices, and its rank or 0.
struct Adapters {
  Pointer<uint64_t> table;
  uint32_t count;
};

/// grid: row, ranks with a warp each.
struct LoraDown {
  Step step;
  Adapters adapters;
  Rows x, hidden;
};

/// grid: row, columns.
struct LoraUp {
  Step step;
  Adapters adapters;
  Rows hidden, base, y;
};

/// grid: row.
struct Route {
  Step step;
  tenon_moe_route_attributes op;
  Pointer<float> scales;
  Rows logits, experts, routing_weights;
};

TENON_CONSTANT uint32_t max_sigmoid_routed = 1024;

/// grid: row.
struct SigmoidRoute {
  Step step;
  tenon_moe_route_2_attributes op;
  Pointer<float> scales, bias;
  Rows logits, experts, routing_weights;
};

/// A counting sort, in one block.
struct SortItems {
  Items items;
  uint32_t experts;
  uint32_t tile_items;
  Pointer<uint32_t> counters;  ///< One for each expert.
  ExpertTiles sorted;
};

/// Zeros the results of items whose expert is elsewhere. grid: item.
struct ClearForeign {
  Items items;
  Rows y;
};

/// grid: row, columns.
struct Combine {
  Step step;
  Rows results, routing_weights, y;
};

struct KvCache {
  Pages pages;
  uint32_t heads;
  uint32_t head_dim;
  uint32_t bits;  ///< Of an element: 32, 16, 8 or 4.
};

/// grid: row, the runs of all heads' keys and values.
struct KvWrite {
  Step step;
  KvCache cache;
  Rows keys, values;
};

/// The heads of queries, keys or values, with the RMS norm and the rotation that they get, if any.
struct Heads {
  Rows x;
  Pointer<float> gain;
  float epsilon;
  Rotations rope;  ///< With no pairs, if there is none.
};

/// All that lies between the QKV matmul and attention. grid: row, heads with a warp each.
struct PrepareHeads {
  Step step;
  KvCache cache;
  Heads queries, keys, values;
  Rows y;  ///< The queries.
};

TENON_CONSTANT uint32_t tile_queries = 16;
TENON_CONSTANT uint32_t tile_dims = 128;

/// A partial result has the largest score, the sum of exponentials, padding, and the weighted sum.
TENON_CONSTANT uint32_t partial_sums = 4;

/// grid: KV head, tile of its GQA group and tile of dimensions; work.
struct Attention {
  Step step;
  KvCache cache;
  tenon_attention_attributes op;
  uint32_t work_list;
  Pointer<float> sinks;
  Pointer<float> bias;  ///< By relative position. Only the portable kernel takes one.
  uint32_t bias_reach;
  Rows queries;
  Result y;
  Pointer<float> partials;  ///< [slot, head, tile of dimensions, KV split]
  uint32_t partial_floats;
};

/// grid: slot, the quads of columns of all heads.
struct MergeKvSplits {
  Attention attention;
};

/// A page is [quad of dimensions, slot], so that a warp with a lane for each slot reads it
/// coalesced.
struct LatentCache {
  Pages pages;
  uint32_t head_dim;
  uint32_t bits;  ///< Of an element: 32 or 16.
};

/// grid: row, quads.
struct LatentWrite {
  Step step;
  LatentCache cache;
  Rows entries;
};

TENON_CONSTANT uint32_t latent_tile_heads = 8;
TENON_CONSTANT uint32_t max_latent_dim = 768;
TENON_CONSTANT uint32_t max_latent_value_dim = 4 * block_threads;

/// Page p belongs to split p % 16. Up to so many rows, each split has a block of its own.
TENON_CONSTANT uint32_t latent_splits = 16;
TENON_CONSTANT uint32_t max_latent_split_rows = 8;

/// grid: row, tile of heads, and with `partials`, split.
struct LatentAttention {
  Step step;
  LatentCache cache;
  tenon_latent_attention_attributes op;
  Rows queries, y, log_sum_exp;
  Rows partials;  ///< A row for each row, head and split.
};

/// grid: row, head.
struct MergeLatentSplits {
  LatentAttention attention;
};

TENON_CONSTANT uint32_t max_taps = 16;

/// grid: sequence, columns.
struct Convolution {
  Step step;
  Pages pages;
  uint32_t taps;
  Pointer<float> filter, bias;
  Rows x, y;
};

/// The threads that share one column of a state.
TENON_CONSTANT uint32_t delta_lanes = 16;
TENON_CONSTANT uint32_t max_key_dim = 256;

/// grid: sequence, columns of the values.
struct GatedDelta {
  Step step;
  Pages pages;
  tenon_gated_delta_attributes op;
  Pointer<float> rate, bias;
  Rows queries, keys, values, a, b, y;
};

/// grid: as for GatedDelta.
struct SelectiveScan {
  Step step;
  Pages pages;
  uint32_t groups;
  Pointer<float> rate, bias, skip;
  Rows x, b, c, dt, y;
};

TENON_CONSTANT uint32_t chunks_per_reader = 8;

/// Measures memory bandwidth. grid: chunks, several to a thread.
struct ReadMemory {
  uint64_t address;
  Pointer<uint32_t> sink;
};

}  // namespace gpu
}  // namespace tenon
