#pragma once

#include <cstdint>
#include <string_view>

#include "core/models/model_config.hpp"

namespace tenon {

/// The ways in which GGUF's converter rearranges heads. Hugging Face files have neither.
struct HeadOrder {
  bool adjacent_pairs = false;  ///< As in RopeConfig.
  bool tiled = false;           ///< As in DeltaConfig.
};

/// A rearrangement of a matrix's rows or columns. From `first` on they form grids, each of `height`
/// x `width` runs, and each grid is transposed.
struct Shuffle {
  uint64_t first = 0;
  uint64_t height = 1;
  uint64_t width = 1;
  uint64_t run = 1;

  bool changes_nothing() const { return height == 1 || width == 1; }

  /// Whether `size` rows or columns are whole grids.
  bool fits(uint64_t size) const {
    return changes_nothing() || (size > first && (size - first) % (height * width * run) == 0);
  }

  /// Where the one that ends up at `index` comes from.
  uint64_t source_of(uint64_t index) const;
};

/// What brings an adapter's factors into the order of the base's matrix.
struct Shuffles {
  Shuffle outputs;
  Shuffle inputs;
};

/// `role` is without ".weight".
Shuffles shuffles_for(std::string_view role, HeadOrder adapter, const ModelConfig& base);

}  // namespace tenon
