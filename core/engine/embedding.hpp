#pragma once

#include <functional>
#include <span>

#include "core/engine/request.hpp"
#include "core/models/model_config.hpp"

namespace tenon {

/// The rows and columns that go into a vector.
struct PoolingRange {
  size_t first_row = 0;   ///< Rows before it hold an instruction that the model does not pool.
  size_t dimensions = 0;  ///< Kept after normalization, as by sentence-transformers. 0 for all.
};

/// Makes a request to an embedding model pool its prompt's rows, and hand `on_vector` the result.
void pool_rows(Request& request, EmbeddingConfig config, PoolingRange range,
               std::function<void(std::span<const float>)> on_vector);

}  // namespace tenon
