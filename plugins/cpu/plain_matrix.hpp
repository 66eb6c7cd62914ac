#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "formats/format.hpp"
#include "tiled_matrix.hpp"
#include "vector.hpp"
#include "weight_arena.hpp"

namespace tenon::cpu {

/// A matrix whose rows are as the host gave them, in its own memory or in a mapped file. Each block
/// is unpacked to just what a packed one would give, so the results have the same bits.
template <PlainFormat F>
class PlainMatrix final : public TiledMatrix<typename F::Kernel> {
  using K = typename F::Kernel;

 public:
  PlainMatrix(const tenon_weight_desc& desc, const std::byte* rows,
              std::shared_ptr<std::byte> memory = {})
      : TiledMatrix<K>(desc),
        format_(desc),
        row_bytes_(desc.row_bytes),
        source_(rows),
        memory_(std::move(memory)) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {desc.rows * desc.row_bytes};
  }
  static std::unique_ptr<Matrix> create(const tenon_weight_desc& desc, WeightArena& arena) {
    const std::shared_ptr<std::byte> memory = arena.allocate(measure(desc).bytes);
    return std::make_unique<PlainMatrix>(desc, memory.get(), memory);
  }
  static std::unique_ptr<Matrix> borrow(const tenon_weight_desc& desc, const std::byte* rows) {
    return std::make_unique<PlainMatrix>(desc, rows);
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    std::memcpy(memory_.get() + first_row * row_bytes_, rows, row_count * row_bytes_);
  }

 private:
  void decode(uint32_t row, uint32_t block, float* out) const override {
    format_.decode_source(source_ + row * row_bytes_, block, out);
  }

  void unpack(uint32_t strip, uint32_t block, typename K::Unpacked& unpacked) const override {
    const uint32_t first = strip * K::strip_rows;
    const SourceRows rows{source_ + first * row_bytes_, row_bytes_, this->rows() - first};
    format_.unpack_source(rows, block, unpacked);

    // The next strip is asked for in the order of its addresses, as fast as this one is used up.
    constexpr size_t block_bytes = K::strip_rows * F::source_bytes;
    prefetch<block_bytes>(rows.first, K::strip_rows * row_bytes_ + block * block_bytes);
  }

  F format_;
  size_t row_bytes_;
  const std::byte* source_;
  std::shared_ptr<std::byte> memory_;  ///< Null if the rows are borrowed.
};

}  // namespace tenon::cpu
