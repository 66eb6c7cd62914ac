// Divides a step's attention into work for the blocks. A prompt's rows go in tiles. A tile with
// more than its share of the step's pages, such as a reply's one row, goes to several blocks by its
// KV splits. No choice here changes a bit of a result.
#pragma once

#include <cstdint>
#include <vector>

#include "segment.hpp"

namespace tenon::gpu {

class AttentionSchedule {
 public:
  AttentionSchedule(const Node& node, const Traits& traits);

  /// The blocks that each piece of work takes, for its heads and dimensions.
  uint32_t blocks() const { return blocks_; }

  /// A bound on the work of any step of up to `rows`.
  uint32_t max_work(uint32_t rows, const tenon_limits& limits) const;

  /// Appends the step's work list, as kernels/step.hpp lays it out, with the longest work first.
  void append_work(const tenon_step& step, std::vector<uint32_t>& words) const;

  bool operator==(const AttentionSchedule&) const = default;

 private:
  struct RowTile {
    uint32_t first_row;
    uint32_t rows;
    uint32_t pages;
    uint32_t parts = 1;
    uint32_t first_slot = 0;
  };

  uint32_t tile_rows_for(uint32_t rows) const;
  std::vector<RowTile> cut_into_tiles(const tenon_step& step) const;
  std::vector<uint32_t> split(std::vector<RowTile>& tiles) const;

  bool takes_all_rows_;
  uint32_t sees_ahead_;
  uint32_t tile_rows_;
  uint32_t blocks_;
  uint32_t wanted_;  ///< The pieces of work that give each multiprocessor two blocks.
};

}  // namespace tenon::gpu
