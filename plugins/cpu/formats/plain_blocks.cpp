// The lattice i-quants and NVFP4, which are not repacked: their table look-ups, for every few
// weights or for each scale, would remain.

#include <array>

#include <tenon/plugin/lattices.hpp>

#include "formats/block_format.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {

std::span<const MatrixFormat> plain_block_formats() {
  static constexpr std::array formats{
      describe<PlainBlocks<plugin::BlockIQ1_S>>(),   describe<PlainBlocks<plugin::BlockIQ1_M>>(),
      describe<PlainBlocks<plugin::BlockIQ2_XXS>>(), describe<PlainBlocks<plugin::BlockIQ2_XS>>(),
      describe<PlainBlocks<plugin::BlockIQ2_S>>(),   describe<PlainBlocks<plugin::BlockIQ3_XXS>>(),
      describe<PlainBlocks<plugin::BlockIQ3_S>>(),   describe<PlainBlocks<plugin::BlockNVFP4>>(),
  };
  return formats;
}

}  // namespace tenon::cpu
