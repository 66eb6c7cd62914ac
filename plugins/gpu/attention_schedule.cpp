#include "attention_schedule.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include <tenon/plugin/node.hpp>

#include "sizes.hpp"

namespace tenon::gpu {
namespace {

/// One block reads this many pages sooner than several would read and merge them.
constexpr uint32_t max_unsplit_pages = 6;

}  // namespace

AttentionSchedule::AttentionSchedule(const Node& node, const Traits& traits) {
  const auto op = node.attributes<tenon_attention_attributes>();
  const uint32_t group = op.heads / node.pool_heads;
  const uint32_t queries = node.attends_by_mma ? mma_tile_queries : tile_queries;
  takes_all_rows_ = node.outputs[0].rows == TENON_ROWS_ALL;
  sees_ahead_ = op.sees_ahead;
  tile_rows_ = std::max(queries / group, 1U);
  blocks_ = narrowed(product_of(node.pool_heads, divide_up(group, queries),
                                divide_up(node.pool_head_dim, tile_dims)));
  wanted_ = divide_up(2 * traits.processors, blocks_);
}

/// Few rows are split, and half tiles keep their merges short. More rows have no slots for that, so
/// their tiles shrink until there are enough.
uint32_t AttentionSchedule::tile_rows_for(uint32_t rows) const {
  if (rows <= max_split_rows) return divide_up(tile_rows_, 2);
  return std::clamp(rows / divide_up(wanted_, 2), 1U, tile_rows_);
}

uint32_t AttentionSchedule::max_work(uint32_t rows, const tenon_limits& limits) const {
  const uint32_t few = std::min(rows, max_split_rows);
  const uint32_t whole_tiles = std::max({few / tile_rows_for(few), rows / tile_rows_, wanted_ + 1});
  const uint32_t tiles = std::min(rows, whole_tiles + limits.sequences);
  const uint32_t pages = divide_up(limits.context, page_tokens);
  const uint32_t parts = pages <= max_unsplit_pages ? 1 : std::min(pages, kv_splits);
  return tiles + std::min(wanted_, few * (parts - 1));
}

std::vector<AttentionSchedule::RowTile> AttentionSchedule::cut_into_tiles(
    const tenon_step& step) const {
  const uint32_t rows = takes_all_rows_ ? step.row_count : step.output_count;
  const auto in_step = [&](uint32_t row) { return takes_all_rows_ ? row : step.output_rows[row]; };
  const uint32_t tile_rows = tile_rows_for(rows);
  std::vector<RowTile> tiles;
  for (uint32_t first = 0, sequence = 0; first < rows;) {
    while (step.row_offsets[sequence + 1] <= in_step(first)) ++sequence;
    const uint32_t sequence_end = step.row_offsets[sequence + 1];
    uint32_t end = first + 1;
    while (end < std::min(first + tile_rows, rows) && in_step(end) < sequence_end) ++end;
    const uint32_t last = plugin::last_visible(step, in_step(end - 1), sees_ahead_);
    tiles.push_back({first, end - first, last / page_tokens + 1});
    first = end;
  }
  return tiles;
}

/// Gives each tile its share of the wanted work, while there are slots. Returns each slot's row.
std::vector<uint32_t> AttentionSchedule::split(std::vector<RowTile>& tiles) const {
  uint64_t all_pages = 0;
  for (const RowTile& tile : tiles) all_pages += tile.pages;
  std::ranges::sort(tiles, std::greater(), [](const RowTile& tile) {
    return std::tuple(tile.pages / tile.rows, ~tile.first_row);
  });
  std::vector<uint32_t> slot_rows;
  for (RowTile& tile : tiles) {
    const uint64_t share = (uint64_t{tile.pages} * wanted_ + all_pages / 2) / all_pages;
    const auto parts = static_cast<uint32_t>(std::min<uint64_t>({share, tile.pages, kv_splits}));
    if (parts < 2 || tile.pages <= max_unsplit_pages) continue;
    if (slot_rows.size() + tile.rows > max_split_rows) continue;
    tile.parts = parts;
    tile.first_slot = narrowed(slot_rows.size());
    for (uint32_t row = 0; row < tile.rows; ++row) slot_rows.push_back(tile.first_row + row);
  }
  return slot_rows;
}

void AttentionSchedule::append_work(const tenon_step& step, std::vector<uint32_t>& words) const {
  std::vector<RowTile> tiles = cut_into_tiles(step);
  const std::vector<uint32_t> slot_rows = split(tiles);
  std::ranges::sort(tiles, std::greater(), [](const RowTile& tile) {
    return std::tuple(tile.pages / tile.parts, tile.first_row);
  });
  const size_t list = words.size();
  words.resize(list + work_items);
  words[list + work_slot_count] = narrowed(slot_rows.size());
  std::ranges::copy(slot_rows, &words[list + work_slot_rows]);
  for (const RowTile& tile : tiles) {
    words[list + work_count] += tile.parts;
    for (uint32_t part = 0; part < tile.parts; ++part) {
      words.insert(words.end(), {tile.first_row, tile.rows, part, tile.parts, tile.first_slot});
    }
  }
}

}  // namespace tenon::gpu
