// The half of a Harness that runs steps.

#include <algorithm>
#include <deque>
#include <utility>

#include "core/conformance/float_mode.hpp"
#include "core/conformance/harness.hpp"
#include "core/conformance/wrong_answer.hpp"

namespace tenon::conformance {
namespace {

using Table = std::vector<uint32_t>;

/// Page ids differ between groups, so that a kernel that reads the wrong page table fails.
Table table_in(uint32_t group, const Schedule& schedule, uint32_t sequence) {
  Table table = schedule.page_tables[sequence];
  for (uint32_t& page : table) page += group;
  return table;
}

uint32_t pages_needed(const Graph& graph, std::span<const uint32_t> first_table) {
  return std::ranges::max(first_table) + static_cast<uint32_t>(graph.page_groups().size());
}

/// The chunk borrows its page tables, which are added to `tables`.
Chunk chunk_of(const Scenario& scenario, const Schedule& schedule, const Schedule::Piece& piece,
               std::deque<Table>& tables) {
  const uint32_t first = scenario.sequences[piece.sequence].first_position + piece.first;
  const uint32_t end = first + piece.rows;
  const uint32_t row = scenario.first_row(piece.sequence) + piece.first;
  Chunk chunk{.tokens = std::span(scenario.tokens).subspan(row, piece.rows),
              .first_position = first,
              .outputs = outputs_of(scenario, piece),
              .adapter = scenario.sequences[piece.sequence].adapter,
              .images = scenario.sequences[piece.sequence].images};
  const std::span<const Retention> groups = scenario.graph.page_groups();
  for (uint32_t group = 0; group < max_page_groups; ++group) {
    Table& table = tables.emplace_back(table_in(group, schedule, piece.sequence));
    table.resize(pages_for(end));
    for (size_t page = 0; page < table.size(); ++page) {
      const bool is_kept =
          group < groups.size() && (!schedule.has_holes || groups[group].reads(page, first) ||
                                    groups[group].writes(page, first, end));
      if (!is_kept) table[page] = no_page;
    }
    chunk.pages[group] = table;
  }
  return chunk;
}

/// As in speculative decoding: the chunk writes its recurrent state to the page `spare`, and must
/// not change the page that it resumes from.
Chunk speculative(Chunk chunk, const Graph& graph, uint32_t spare, std::deque<Table>& tables) {
  const std::span<const Retention> groups = graph.page_groups();
  const auto group = std::ranges::find_if(groups, &Retention::recurrent) - groups.begin();
  if (chunk.first_position % page_tokens == 0) return chunk;
  Table& table = tables.emplace_back(chunk.pages[group].begin(), chunk.pages[group].end());
  chunk.resume_page = std::exchange(table[chunk.first_position / page_tokens], spare);
  chunk.pages[group] = table;
  return chunk;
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

Values Harness::run(const Scenario& scenario, const Schedule& schedule) {
  Values results;
  for (ValueId id = 0; id < graph_.values().size(); ++id) {
    const ValueInfo& value = graph_.values()[id];
    if (value.is_kept) results[id] = FloatMatrix(scenario.rows(), value.columns);
  }
  if (!schedule.grows_late) {
    for (const auto& table : schedule.page_tables) grow_pools(pages_needed(graph_, table));
  }
  if (schedule.poisons_cache) {
    for (uint32_t page = 0; page < page_count_; ++page) {
      for (const auto& [pool, handle] : pools_) poison(pool, std::span(&page, 1), 0, page_tokens);
    }
  }
  const std::span steps(schedule.steps);
  for (const Schedule::Step& step : steps.first(schedule.cache_only_steps)) {
    for (const Schedule::Piece& piece : step) fill_cache(scenario, schedule, piece);
  }
  for (const Schedule::Step& step : steps.subspan(schedule.cache_only_steps)) {
    run_step(scenario, schedule, step, results);
  }
  return results;
}

void Harness::grow_pools(uint32_t pages) {
  if (pages <= page_count_) return;
  for (const CompiledSegment& pool_writer : std::span(segments_).last(pools_.size())) {
    pool_writer.device->grow_pool(pools_.at(*pool_writer.nodes.front().pool).get(), pages);
  }
  page_count_ = pages;
}

void Harness::poison(PoolId pool, std::span<const uint32_t> pages, uint32_t first, uint32_t end) {
  CompiledSegment& pool_writer = std::span(segments_).last(pools_.size())[pool];
  for (const BoundValue& binding : pool_writer.bindings) memory_.at(binding.value).reset_as_input();
  const std::vector<TokenId> tokens(limits_.rows);
  for (; first < end; first += limits_.rows) {
    const Chunk chunk{std::span(tokens).first(std::min(limits_.rows, end - first)), first,
                      in_all_groups(pages)};
    run_segment(pool_writer, steps_.build(std::span(&chunk, 1)));
  }
}

void Harness::poison_behind_windows(const Schedule& schedule, const Schedule::Piece& piece) {
  for (PoolId pool = 0; pool < graph_.pools().size(); ++pool) {
    const PoolShape& shape = graph_.pools()[pool];
    const uint32_t window = shape.retention.window;
    if (window == 0 || piece.first < window) continue;
    poison(pool, table_in(shape.group, schedule, piece.sequence), shape.retention.leading,
           piece.first - window + 1);
  }
}

/// Prefills the KV cache with kv_write alone. Skipping attention makes a long context cost linear
/// time, and not quadratic.
void Harness::fill_cache(const Scenario& scenario, const Schedule& schedule,
                         const Schedule::Piece& piece) {
  std::deque<Table> tables;
  const Chunk chunk = chunk_of(scenario, schedule, piece, tables);
  const uint32_t first = scenario.first_row(piece.sequence) + piece.first;
  for (CompiledSegment& pool_writer : std::span(segments_).last(pools_.size())) {
    const Node& copy = pool_writer.nodes.front();
    const Node& writer = *std::ranges::find(graph_.nodes(), copy.pool, &Node::pool);
    for (size_t i = 0; i < writer.inputs.size(); ++i) {
      const Operand& from = writer.inputs[i];
      GuardedValue& memory = memory_.at(copy.inputs[i].value);
      memory.reset_as_input();
      for (uint32_t row = 0; row < piece.rows; ++row) {
        const auto whole = scenario.inputs.at(from.value)[first + row];
        std::ranges::copy(whole.subspan(from.first_column, from.columns), memory.row(row));
      }
    }
    run_segment(pool_writer, steps_.build(std::span(&chunk, 1)));
  }
}

void Harness::run_step(const Scenario& scenario, const Schedule& schedule,
                       const Schedule::Step& step, Values& results) {
  std::deque<Table> tables;
  std::vector<Chunk> chunks;
  for (const Schedule::Piece& piece : step) {
    chunks.push_back(chunk_of(scenario, schedule, piece, tables));
    if (schedule.grows_late) {
      const std::span table(schedule.page_tables[piece.sequence]);
      grow_pools(pages_needed(graph_, table.first(chunks.back().pages.front().size())));
    }
    if (schedule.poisons_cache) poison_behind_windows(schedule, piece);
  }
  for (const auto& [id, matrix] : scenario.inputs) {
    GuardedValue& memory = memory_.at(id);
    memory.reset_as_input();
    const std::vector<uint32_t> rows = rows_in(scenario, step, graph_.values()[id].rows);
    for (size_t i = 0; i < rows.size(); ++i) std::ranges::copy(matrix[rows[i]], memory.row(i));
  }

  const auto run_all = [&](std::span<const Chunk> list) {
    const tenon_step& described = steps_.build(list);
    for (CompiledSegment& segment : std::span(segments_).first(segments_.size() - pools_.size())) {
      run_segment(segment, described);
    }
  };
  std::vector<Chunk> observed = chunks;
  if (schedule.is_speculative) {
    uint32_t spare = pages_needed(graph_, schedule.page_tables.back());
    for (Chunk& chunk : observed) chunk = speculative(chunk, graph_, spare++, tables);
    grow_pools(spare);
  }
  run_all(observed);
  for (auto& [id, matrix] : results) {
    const std::vector<uint32_t> rows = rows_in(scenario, step, graph_.values()[id].rows);
    for (size_t i = 0; i < rows.size(); ++i) {
      std::copy_n(memory_.at(id).row(i), matrix.columns, matrix[rows[i]].begin());
    }
  }
  if (schedule.is_speculative) run_all(chunks);
}

/// For a device with its own memory, each binding is uploaded and downloaded whole, so the guards
/// work there too.
void Harness::run_segment(CompiledSegment& segment, const tenon_step& step) {
  Device& device = *segment.device;
  const Padded<tenon_step> padded(step, sizes_);
  const SavedFloatMode mode;
  for (const BoundValue& binding : segment.bindings) {
    GuardedValue& memory = memory_.at(binding.value);
    binding.is_output ? memory.reset_as_output() : memory.remember();
    if (binding.buffer) device.upload(binding.buffer.get(), memory.bytes());
  }
  device.run(segment.plan.get(), padded.value);
  for (const BoundValue& binding : segment.bindings) {
    if (binding.buffer) device.download(memory_.at(binding.value).bytes(), binding.buffer.get());
  }
  device.wait();

  if (mode.has_changed()) throw WrongAnswer("it changed the caller's floating-point mode");
  for (const BoundValue& binding : segment.bindings) {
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
