// The half of a Rig that runs steps.

#include <algorithm>
#include <variant>

#include "core/conformance/float_mode.hpp"
#include "core/conformance/rig.hpp"
#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

uint32_t pages_needed(std::span<const uint32_t> table) { return std::ranges::max(table) + 1; }

Chunk chunk_of(const Scenario& scenario, const Schedule& schedule, const Schedule::Piece& piece) {
  const uint32_t position = scenario.sequences[piece.sequence].first_position + piece.first;
  const uint32_t row = scenario.first_row(piece.sequence) + piece.first;
  return {
      std::span(scenario.tokens).subspan(row, piece.rows), position,
      in_all_groups(
          std::span(schedule.page_tables[piece.sequence]).first(pages_for(position + piece.rows))),
      outputs_of(scenario, piece)};
}

/// The scenario's row for each row that a value has in a step.
std::vector<uint32_t> rows_in(const Scenario& scenario, const Schedule::Step& step, RowSet set) {
  std::vector<uint32_t> rows;
  for (const Schedule::Piece& piece : step) {
    const uint32_t end = scenario.first_row(piece.sequence) + piece.first + piece.rows;
    const uint32_t count = set == RowSet::all ? piece.rows : outputs_of(scenario, piece);
    for (uint32_t row = end - count; row < end; ++row) rows.push_back(row);
  }
  return rows;
}

}  // namespace

Values Rig::run(const Scenario& scenario, const Schedule& schedule) {
  Values results;
  for (ValueId id = 0; id < graph_.values().size(); ++id) {
    const Value& value = graph_.values()[id];
    if (value.is_kept) results[id] = Matrix(scenario.rows(), value.columns);
  }
  if (!schedule.grows_late) {
    for (const auto& table : schedule.page_tables) grow_pools(pages_needed(table));
  }
  if (schedule.spoils_cache) {
    for (uint32_t page = 0; page < page_count_; ++page) {
      for (const auto& [pool, handle] : pools_) spoil(pool, std::span(&page, 1), 0, page_tokens);
    }
  }
  for (const Schedule::Step& step : schedule.steps) run_step(scenario, schedule, step, results);
  return results;
}

void Rig::grow_pools(uint32_t pages) {
  if (pages <= page_count_) return;
  for (const Segment& spoiler : std::span(segments_).last(pools_.size())) {
    spoiler.device->grow_pool(pools_.at(*spoiler.nodes.front().pool).get(), pages);
  }
  page_count_ = pages;
}

void Rig::spoil(PoolId pool, std::span<const uint32_t> pages, uint32_t first, uint32_t end) {
  Segment& spoiler = std::span(segments_).last(pools_.size())[pool];
  for (const Binding& binding : spoiler.bindings) memory_.at(binding.value).reset_as_input();
  const std::vector<TokenId> tokens(limits_.rows);
  for (; first < end; first += limits_.rows) {
    const Chunk chunk{std::span(tokens).first(std::min(limits_.rows, end - first)), first,
                      in_all_groups(pages)};
    run_segment(spoiler, steps_.build(std::span(&chunk, 1)));
  }
}

void Rig::spoil_behind_windows(const Schedule& schedule, const Schedule::Piece& piece) {
  for (const Node& node : graph_.nodes()) {
    const auto* attention = std::get_if<tenon_attention_attributes>(&node.attributes);
    if (attention == nullptr || attention->window == 0 || piece.first < attention->window) continue;
    spoil(*node.pool, schedule.page_tables[piece.sequence], 0, piece.first - attention->window + 1);
  }
}

void Rig::run_step(const Scenario& scenario, const Schedule& schedule, const Schedule::Step& step,
                   Values& results) {
  std::vector<Chunk> chunks;
  for (const Schedule::Piece& piece : step) {
    chunks.push_back(chunk_of(scenario, schedule, piece));
    if (schedule.grows_late) grow_pools(pages_needed(chunks.back().pages.front()));
    if (schedule.spoils_cache) spoil_behind_windows(schedule, piece);
  }
  for (const auto& [id, matrix] : scenario.inputs) {
    GuardedValue& memory = memory_.at(id);
    memory.reset_as_input();
    const std::vector<uint32_t> rows = rows_in(scenario, step, graph_.values()[id].rows);
    for (size_t i = 0; i < rows.size(); ++i) std::ranges::copy(matrix[rows[i]], memory.row(i));
  }

  const tenon_step& described = steps_.build(chunks);
  for (Segment& segment : std::span(segments_).first(segments_.size() - pools_.size())) {
    run_segment(segment, described);
  }

  for (auto& [id, matrix] : results) {
    const std::vector<uint32_t> rows = rows_in(scenario, step, graph_.values()[id].rows);
    for (size_t i = 0; i < rows.size(); ++i) {
      std::copy_n(memory_.at(id).row(i), matrix.columns, matrix[rows[i]].begin());
    }
  }
}

/// A device with its own memory is sent, and returns, all of every binding, so the same checks
/// hold for it.
void Rig::run_segment(Segment& segment, const tenon_step& step) {
  Device& device = *segment.device;
  const Padded<tenon_step> lent(step, sizes_);
  const SavedFloatMode mode;
  for (const Binding& binding : segment.bindings) {
    GuardedValue& memory = memory_.at(binding.value);
    binding.is_output ? memory.reset_as_output() : memory.remember();
    if (binding.buffer) device.upload(binding.buffer.get(), memory.bytes());
  }
  device.run(segment.plan.get(), lent.value);
  for (const Binding& binding : segment.bindings) {
    if (binding.buffer) device.download(memory_.at(binding.value).bytes(), binding.buffer.get());
  }
  device.wait();

  if (mode.has_changed()) fail(ErrorKind::backend, "it changed the caller's floating-point mode");
  for (const Binding& binding : segment.bindings) {
    const GuardedValue& memory = memory_.at(binding.value);
    if (binding.is_output) {
      const bool all = graph_.values()[binding.value].rows == RowSet::all;
      memory.expect_only_rows_written(all ? step.row_count : step.output_count, binding.node->name);
    } else {
      memory.expect_unchanged(binding.node->name);
    }
  }
}

}  // namespace tenon::conformance
