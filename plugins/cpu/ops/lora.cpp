// Multi-LoRA: y = base + (x Dᵀ) Uᵀ, with each row's own adapter, as a shrink and an expand.
//
// The rank is too short to divide among threads, so both matmuls are divided along their long
// side, into fixed spans. The partial sums of the first are added in ascending order.

#include <algorithm>
#include <vector>

#include <tenon/plugin/node.hpp>

#include "matmul/lora_matrix.hpp"
#include "ops/kernels.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;

constexpr uint32_t span_columns = 512;
constexpr uint32_t tile_rows = isa::float_tile_rows;

/// The rows that one piece of work takes through a span, while its weights are in cache.
constexpr uint32_t piece_rows = 8 * tile_rows;

struct LoraWeights {
  const LoraMatrix* down = nullptr;
  const LoraMatrix* up = nullptr;
};

class LoraKernel final : public RegionKernel {
 public:
  LoraKernel(const tenon_node& node, const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        row_set_(node.inputs[0].rows),
        input_spans_(divide_up(node.inputs[0].columns, span_columns)) {
    for (uint32_t i = 0; i < node.weight_count; i += 2) {
      const auto* down = plugin::weight_of<LoraMatrix>(node, i);
      adapters_.push_back({down, plugin::weight_of<LoraMatrix>(node, i + 1)});
      if (down != nullptr) widest_ = std::max<size_t>(widest_, down->padded_rows);
    }
    partial_sums_ =
        shared<float>(widest_ * input_spans_ * plugin::max_rows(node.inputs[0], limits));
    shrunk_ = per_thread<float>(widest_ * tile_rows);
  }

  void run(const Call& call) const noexcept override {
    for_each_tile(call, call.inputs[0].columns, [&](auto rows, const Tile& tile) {
      if (tile.adapter != nullptr) shrink<rows>(call, tile);
    });
    call.barrier();
    for_each_tile(call, call.outputs[0].columns, [&](auto rows, const Tile& tile) {
      if (tile.adapter != nullptr) return expand<rows>(call, tile);
      for (uint32_t row = tile.row; row < tile.row + rows; ++row) {
        std::copy_n(call.inputs[1][row] + tile.column, tile.columns,
                    call.outputs[0][row] + tile.column);
      }
    });
  }

 private:
  /// A span of a few rows that have the same adapter, or none.
  struct Tile {
    const LoraWeights* adapter;
    uint32_t row;
    uint32_t column;
    uint32_t columns;
  };

  const LoraWeights* adapter_of(const Call& call, uint32_t row) const {
    const uint32_t id = plugin::adapter_of(call.step, row_set_, row);
    const bool is_here = id != 0 && id <= adapters_.size() && adapters_[id - 1].down != nullptr;
    return is_here ? &adapters_[id - 1] : nullptr;
  }

  /// Calls `body(number of rows, tile)` for this thread's share of the tiles.
  template <class Body>
  void for_each_tile(const Call& call, uint32_t columns, const Body& body) const {
    const uint32_t rows = call.inputs[0].count;
    const uint32_t spans = divide_up(columns, span_columns);
    for (const uint32_t piece : call.share(divide_up(rows, piece_rows) * spans)) {
      const uint32_t column = piece % spans * span_columns;
      uint32_t row = piece / spans * piece_rows;
      for (const uint32_t end = std::min(row + piece_rows, rows); row < end;) {
        const Tile tile{adapter_of(call, row), row, column,
                        std::min(span_columns, columns - column)};
        const uint32_t most = std::min(row + tile_rows, end);
        for (++row; row < most && adapter_of(call, row) == tile.adapter;) ++row;
        with_constant<tile_rows>(row - tile.row, [&](auto count) { body(count, tile); });
      }
    }
  }

  float* partial_sums(const Call& call, size_t row, size_t span) const {
    return partial_sums_.in(call) + (row * input_spans_ + span) * widest_;
  }

  template <int Rows>
  void shrink(const Call& call, const Tile& tile) const {
    const plugin::Rows& x = call.inputs[0];
    const LoraMatrix& down = *tile.adapter->down;
    for (uint32_t first = 0; first < down.padded_rows; first += LoraMatrix::strip_rows) {
      down.multiply<Rows>(
          x[tile.row] + tile.column, x.stride, first, tile.column, tile.columns,
          [&](size_t row, size_t at, Floats sums) {
            store(partial_sums(call, tile.row + row, tile.column / span_columns) + at, sums);
          });
    }
  }

  template <int Rows>
  void expand(const Call& call, const Tile& tile) const {
    const LoraMatrix& up = *tile.adapter->up;
    float* shrunk = shrunk_.in(call);
    for (size_t row = 0; row < Rows; ++row) {
      for (size_t at = 0; at < up.columns; at += lanes) {
        Floats sum{};
        for (size_t span = 0; span < input_spans_; ++span) {
          sum += load(partial_sums(call, tile.row + row, span) + at);
        }
        store(shrunk + row * widest_ + at, sum);
      }
    }

    const plugin::Rows base = call.inputs[1];
    const plugin::Rows y = call.outputs[0];
    const auto add = [&](size_t row, size_t at, Floats sums) {
      const float* from = base[tile.row + row] + at;
      float* to = y[tile.row + row] + at;
      if (at + lanes <= y.columns) return store(to, load(from) + sums);
      store(to, load(from, y.columns - at) + sums, y.columns - at);
    };
    for (uint32_t first = 0; first < tile.columns; first += LoraMatrix::strip_rows) {
      up.multiply<Rows>(shrunk, widest_, tile.column + first, 0, up.columns, add);
    }
  }

  uint32_t row_set_;
  size_t input_spans_;
  std::vector<LoraWeights> adapters_;
  size_t widest_ = 0;           ///< The largest rank, padded to whole vectors.
  Region<float> partial_sums_;  ///< [row, input span, widest_]
  Region<float> shrunk_;        ///< [tile_rows, widest_]
};

}  // namespace

KernelPointer make_lora(const tenon_node& node, const tenon_limits& limits,
                        KernelContext& context) {
  return std::make_unique<LoraKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
