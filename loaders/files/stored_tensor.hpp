#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/tensor.hpp"
#include "loaders/files/file.hpp"

namespace tenon {

/// One entry of a file's tensor table, whatever the format. Its bytes lie inside the file.
struct StoredTensor {
  std::string name;
  std::string type;             ///< As the format spells it: "BF16", "Q4_K". May be any type.
  std::vector<uint64_t> shape;  ///< Outermost first, so the last is the length of a row.
  std::shared_ptr<const File> file;
  uint64_t offset = 0;  ///< From the start of the file.
  uint64_t bytes = 0;   ///< 0 if the type is unknown and the format does not state the size.

  /// Set for a matrix, or a stack of them, that is put together from several of the file's tensors.
  /// It has one row per output, as `shape` does, and `offset` and `bytes` mean nothing.
  std::shared_ptr<const Tensor> converted;
};

/// Fails unless `bytes` from `first_row` on are whole rows of the tensor. Without this, a caller's
/// mistake would quietly read the next tensor in the file.
void check_row_read(std::string_view name, uint64_t rows, size_t row_bytes, size_t first_row,
                    size_t bytes);

/// Reads or maps a tensor's bytes as they are, as rows of `row_bytes`.
Tensor::Reader stored_rows(const StoredTensor& stored, size_t row_bytes);

/// The product of `factors`, unless it overflows.
std::optional<uint64_t> checked_product(std::span<const uint64_t> factors);

/// Fails if two of one file's tensors share bytes, which would let a small file claim any amount of
/// memory.
void check_no_overlap(std::span<const StoredTensor> tensors);

/// Fails if two tensors have the same name.
void check_unique_names(std::span<const StoredTensor> tensors);

}  // namespace tenon
