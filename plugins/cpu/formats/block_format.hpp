// GGUF's quantized blocks, on the int8 matmul kernel. `Block` unpacks one into a common form, and
// from there all are treated alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <tenon/plugin/block_fields.hpp>

#include "formats/block_scales.hpp"
#include "formats/code_panel.hpp"
#include "formats/format.hpp"
#include "formats/integer_kernel.hpp"
#ifdef TENON_CPU_TILES
#include "formats/tile_kernel.hpp"
#endif

namespace tenon::cpu {

#ifdef TENON_CPU_TILES
template <class Shape>
using KernelOf = std::conditional_t<Shape::has_multiples, TileKernel<Shape>, IntegerKernel<Shape>>;
#else
template <class Shape>
using KernelOf = IntegerKernel<Shape>;
#endif

/// The blocks as they are in the file.
template <class Block>
class PlainBlocks {
 public:
  using Kernel = KernelOf<ShapeOf<Block>>;
  static constexpr std::string_view encoding = Block::encoding;
  static constexpr size_t source_bytes = Block::bytes;

  explicit PlainBlocks(const tenon_weight_desc& /*desc*/) {}

  void decode_source(const std::byte* row, uint32_t block, float* out) const {
    Block fields;
    fields.read(reinterpret_cast<const uint8_t*>(row) + block * source_bytes);
    plugin::decode_block(fields, out);
  }

  void unpack_source(SourceRows rows, uint32_t block, typename Kernel::Unpacked& unpacked) const {
    // All rows are read before any is transposed, to avoid stalls on store forwarding.
    Block fields[Kernel::strip_rows];
    read(rows, block, fields);
    for (int p = 0; p < Kernel::panels; ++p) {
      const Block* panel = fields + p * lanes;
      ScalesOf<Block> scales;
      scales.pack(panel);
      unpacked.codes[p].template transpose<Block>(panel->codes.data(), sizeof(Block));
      scales.read(unpacked.factors[p]);
    }
  }

 protected:
  TENON_INLINE static void read(SourceRows rows, uint32_t block, Block* fields) {
#pragma GCC unroll 1
    for (uint32_t row = 0; row < Kernel::strip_rows; ++row) {
      fields[row].read(reinterpret_cast<const uint8_t*>(rows[row]) + block * source_bytes);
    }
  }
};

/// Blocks that are repacked at load time. They can also be read in place, from a mapped file.
template <class Block>
class PackedBlocks : public PlainBlocks<Block> {
 public:
  using Kernel = typename PlainBlocks<Block>::Kernel;

  explicit PackedBlocks(const tenon_weight_desc& desc)
      : PlainBlocks<Block>(desc), blocks_(desc.columns / Block::weights) {}

  static constexpr size_t stored_bytes() { return block_bytes; }
  size_t strip_bytes() const { return blocks_ * block_bytes; }

  void pack(SourceRows rows, uint32_t block, std::byte* strip) const {
    Block fields[Kernel::strip_rows];
    this->read(rows, block, fields);
    Panel* packed = reinterpret_cast<Panel*>(strip) + block * panels;
    for (int p = 0; p < panels; ++p) {
      packed[p].pack(fields[p * lanes].codes.data(), sizeof(Block));
      packed[p].scales.pack(fields + p * lanes);
    }
  }

  void decode(const std::byte* strip, uint32_t block, uint32_t row, float* out) const {
    const Panel& panel = panels_of(strip, block)[row / lanes];
    Block fields;
    panel.restore(row % lanes, fields.codes.data());
    panel.scales.restore(fields, row % lanes);
    plugin::decode_block(fields, out);
  }

  void unpack(const std::byte* strip, uint32_t block, typename Kernel::Unpacked& unpacked) const {
    const Panel* packed = panels_of(strip, block);
    for (int p = 0; p < panels; ++p) {
      unpacked.codes[p].unpack(packed[p]);
      packed[p].scales.read(unpacked.factors[p]);
    }
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block,
                               const typename Kernel::Input* inputs, float* sums,
                               const PrefetchPlan& ahead) const {
    const Panel* packed = panels_of(strip, block);
    Factors<ShapeOf<Block>> factors[panels];
    TENON_UNROLL for (int p = 0; p < panels; ++p) packed[p].scales.read(factors[p]);
    Kernel::template multiply<Rows, block_bytes>(packed, factors, inputs, sums, ahead);
  }

 private:
  struct Panel : PackedCodes<ShapeOf<Block>, Block> {
    ScalesOf<Block> scales;
  };
  static constexpr int panels = Kernel::panels;
  static constexpr size_t block_bytes = panels * sizeof(Panel);

  // Only IQ4_XS grows: its eight 6-bit scales take a byte each.
  static_assert(sizeof(Panel) <= lanes * (Block::bytes + Block::bytes / 64));

  static const Panel* panels_of(const std::byte* strip, uint32_t block) {
    return reinterpret_cast<const Panel*>(strip) + block * panels;
  }

  uint32_t blocks_;
};

}  // namespace tenon::cpu
