// Blocks of 32 or 64 weights.

#include <array>

#include "formats/block_format.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {

std::span<const MatrixFormat> small_block_formats() {
  static constexpr std::array formats{
      describe<PackedBlocks<plugin::BlockQ4_0>>(),  describe<PackedBlocks<plugin::BlockQ4_1>>(),
      describe<PackedBlocks<plugin::BlockQ5_0>>(),  describe<PackedBlocks<plugin::BlockQ5_1>>(),
      describe<PackedBlocks<plugin::BlockQ8_0>>(),  describe<PackedBlocks<plugin::BlockIQ4_NL>>(),
      describe<PackedBlocks<plugin::BlockMXFP4>>(), describe<PackedBlocks<codec::BlockQ2_0>>(),
  };
  return formats;
}

}  // namespace tenon::cpu
