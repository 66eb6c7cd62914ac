#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "formats/format.hpp"
#include "matmul/tiled_gemm.hpp"
#include "matmul/weight_arena.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// A matrix that is not repacked: its rows are as in the file, copied or memory-mapped. Each block
/// unpacks to exactly what a packed one would, so the results have the same bits.
template <PlainFormat F>
class PlainMatrix : public TiledMatrix<typename F::Kernel> {
  using K = typename F::Kernel;

 public:
  template <class Memory>
  PlainMatrix(const tenon_weight_desc& desc, const Options& options, Memory& memory)
      : TiledMatrix<K>(desc, options, K::strip_rows * desc.row_bytes, memory),
        format_(desc),
        row_bytes_(desc.row_bytes) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {round_up(desc.rows, K::strip_rows) * desc.row_bytes};
  }
  static std::unique_ptr<Matrix> create(const tenon_weight_desc& desc, const Options& options,
                                        WeightArena& arena) {
    return std::make_unique<PlainMatrix>(desc, options, arena);
  }
  static std::unique_ptr<Matrix> borrow(const tenon_weight_desc& desc, const Options& options,
                                        const std::byte* rows) {
    return std::make_unique<PlainMatrix>(desc, options, rows);
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t i = 0; i < row_count; ++i) {
      std::memcpy(row_at(first_row + i), rows + i * row_bytes_, row_bytes_);
    }
  }

 private:
  std::byte* row_at(uint32_t row) const {
    return this->strips()[row / K::strip_rows] + row % K::strip_rows * row_bytes_;
  }

  void decode(uint32_t row, uint32_t block, float* out) const override {
    format_.decode_source(row_at(row), block, out);
  }

  void unpack(const std::byte* strip, uint32_t rows_left, uint32_t block,
              typename K::Unpacked& unpacked) const override {
    format_.unpack_source({strip, row_bytes_, rows_left}, block, unpacked);
  }

  /// A block takes bytes from every row of its strip, so a whole strip is prefetched ahead.
  size_t prefetch_distance() const override { return this->strips().strip_bytes(); }

  F format_;
  size_t row_bytes_;
};

}  // namespace tenon::cpu
