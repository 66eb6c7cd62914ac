// The k-quants and IQ4_XS: super-blocks of 256 weights, in groups.

#include <array>

#include "formats/block_format.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {

std::span<const MatrixFormat> super_block_formats() {
  static constexpr std::array formats{
      describe<PackedBlocks<plugin::BlockQ2_K>>(), describe<PackedBlocks<plugin::BlockQ3_K>>(),
      describe<PackedBlocks<plugin::BlockQ4_K>>(), describe<PackedBlocks<plugin::BlockQ5_K>>(),
      describe<PackedBlocks<plugin::BlockQ6_K>>(), describe<PackedBlocks<plugin::BlockIQ4_XS>>(),
  };
  return formats;
}

}  // namespace tenon::cpu
