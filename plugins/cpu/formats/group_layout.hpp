#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include <tenon/plugin/groups.hpp>

#include "formats/format.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// Where a strip of a grouped encoding keeps its parts. A group's header holds its scales, in the
/// type that they came in, and then any zero points. It lies just before the codes of the block in
/// which the group begins, so that a strip is one stream. A block has `Parts` equal parts, each of
/// which lies within one group.
template <class Kernel, int Parts, size_t CodeBytes, bool HasZeros>
class GroupLayout {
  static constexpr uint32_t rows = Kernel::strip_rows;

 public:
  /// What is prefetched for a block. Adding room for a header would double the instructions.
  static constexpr size_t block_bytes = CodeBytes;

  explicit GroupLayout(const tenon_weight_desc& desc)
      : source_(desc),
        scale_bytes_(plugin::bytes_of(source_.scale_type)),
        offsets_(divide_up(desc.columns, Kernel::block_columns)) {
    size_t header = 0;
    for (uint32_t block = 0; block < offsets_.size(); ++block) {
      for (int part = 0; part < Parts; ++part) {
        if (begins_group(block, part)) {
          header = strip_bytes_;
          strip_bytes_ += rows * (scale_bytes_ + HasZeros);
        }
        offsets_[block].headers[part] = header;
      }
      offsets_[block].codes = strip_bytes_;
      strip_bytes_ += CodeBytes;
    }
  }

  const plugin::GroupedRow& source() const { return source_; }
  size_t strip_bytes() const { return strip_bytes_; }
  size_t codes_offset(uint32_t block) const { return offsets_[block].codes; }

  void pack_headers(SourceRows from, uint32_t block, std::byte* strip) const {
    for (int part = 0; part < Parts; ++part) {
      if (!begins_group(block, part)) continue;
      const size_t group = first_column(block, part) / source_.group;
      std::byte* header = strip + offsets_[block].headers[part];
      for (uint32_t row = 0; row < rows; ++row) {
        std::copy_n(from[row] + source_.scale_offset(group), scale_bytes_,
                    header + row * scale_bytes_);
        if (HasZeros) header[rows * scale_bytes_ + row] = from[row][source_.zero_offset(group)];
      }
    }
  }

  /// Those of `lanes` rows, from `first_row` on.
  TENON_INLINE Floats scales(const std::byte* strip, uint32_t block, int part,
                             uint32_t first_row) const {
    const std::byte* header = strip + offsets_[block].headers[part];
    if (source_.scale_type == plugin::ScaleType::f16) {
      return load(reinterpret_cast<const F16*>(header) + first_row);
    }
    if (source_.scale_type == plugin::ScaleType::bf16) {
      return load(reinterpret_cast<const Bf16*>(header) + first_row);
    }
    return load(reinterpret_cast<const float*>(header) + first_row);
  }

  TENON_INLINE const uint8_t* zeros(const std::byte* strip, uint32_t block, int part) const {
    return reinterpret_cast<const uint8_t*>(strip) + offsets_[block].headers[part] +
           rows * scale_bytes_;
  }

 private:
  struct BlockOffsets {
    size_t codes;
    std::array<size_t, Parts> headers;
  };

  static size_t first_column(uint32_t block, int part) {
    return (size_t{block} * Parts + part) * (Kernel::block_columns / Parts);
  }

  bool begins_group(uint32_t block, int part) const {
    const size_t column = first_column(block, part);
    return column < source_.columns && column % source_.group == 0;
  }

  plugin::GroupedRow source_;
  size_t scale_bytes_;
  std::vector<BlockOffsets> offsets_;
  size_t strip_bytes_ = 0;
};

}  // namespace tenon::cpu
