#include "core/conformance/schedule.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/runtime/step.hpp"

namespace tenon::conformance {
namespace {

/// A schedule with pages in ascending order, and no steps yet.
Schedule start(const Scenario& scenario) {
  Schedule schedule;
  uint32_t next = 0;
  for (const Scenario::SequenceShape& sequence : scenario.sequences) {
    auto& table =
        schedule.page_tables.emplace_back(pages_for(sequence.first_position + sequence.rows));
    for (uint32_t& page : table) page = next++;
  }
  return schedule;
}

}  // namespace

Schedule in_one_step(const Scenario& scenario) {
  Schedule schedule = start(scenario);
  schedule.has_holes = false;
  Schedule::Step& step = schedule.steps.emplace_back();
  for (uint32_t i = 0; i < scenario.sequences.size(); ++i) {
    step.push_back({i, 0, scenario.sequences[i].rows});
  }
  return schedule;
}

Schedule with_last_row_apart(const Scenario& scenario) {
  Schedule schedule = in_one_step(scenario);
  schedule.has_holes = true;
  if (scenario.rows() == 1) return schedule;
  Schedule::Step& step = schedule.steps.front();
  const Schedule::Piece last{step.back().sequence, --step.back().rows, 1};
  if (step.back().rows == 0) step.pop_back();
  schedule.steps.push_back({last});
  return schedule;
}

Schedule in_turn(const Scenario& scenario, uint32_t rows) {
  Schedule schedule = start(scenario);
  for (uint32_t i = 0; i < scenario.sequences.size(); ++i) {
    const uint32_t all = scenario.sequences[i].rows;
    for (uint32_t first = 0; first < all; first += std::min(rows, all)) {
      schedule.steps.push_back({{i, first, std::min(rows, all - first)}});
    }
  }
  return schedule;
}

Schedule in_uneven_pieces(const Scenario& scenario) {
  static constexpr std::array<uint32_t, 11> sizes{1, 2, 3, 1, 1, 5, 17, 4, 33, 7, 70};
  Schedule schedule = start(scenario);
  std::vector<uint32_t> done(scenario.sequences.size());
  for (size_t turn = 0;;) {
    Schedule::Step step;
    for (uint32_t i = 0; i < done.size(); ++i) {
      const uint32_t left = scenario.sequences[i].rows - done[i];
      if (left == 0) continue;
      step.push_back({i, done[i], std::min(left, sizes[turn++ % sizes.size()])});
      done[i] += step.back().rows;
    }
    if (step.empty()) return schedule;
    if (schedule.steps.size() % 2 == 0) std::ranges::reverse(step);
    schedule.steps.push_back(std::move(step));
  }
}

Schedule on_shuffled_pages(const Scenario& scenario, Random& random) {
  Schedule schedule = with_last_row_apart(scenario);
  schedule.has_holes = false;
  std::vector<uint32_t> order(schedule.page_tables.back().back() + 4);
  for (uint32_t i = 0; i < order.size(); ++i) {
    order[i] = i;
    std::swap(order[i], order[random.between(0, static_cast<int>(i))]);
  }
  for (auto& table : schedule.page_tables) {
    for (uint32_t& page : table) page = order[page];
  }
  return schedule;
}

Schedule on_growing_pools(const Scenario& scenario) {
  Schedule schedule = in_turn(scenario, 21);
  schedule.grows_late = true;
  // Gaps make a pool outgrow whatever it had set aside.
  for (auto& table : schedule.page_tables) {
    for (uint32_t& page : table) page *= 5;
  }
  return schedule;
}

Schedule on_poisoned_cache(const Scenario& scenario) {
  Schedule schedule = in_uneven_pieces(scenario);
  schedule.poisons_cache = true;
  return schedule;
}

Schedule with_rollback(const Scenario& scenario) {
  Schedule schedule = in_uneven_pieces(scenario);
  schedule.is_speculative = true;
  return schedule;
}

Schedule on_shared_pages(const Scenario& scenario) {
  Schedule schedule = in_one_step(scenario);
  const uint32_t shared = scenario.shared_rows;
  std::copy_n(schedule.page_tables[0].begin(), shared / page_tokens,
              schedule.page_tables[1].begin());
  Schedule::Step& rest = schedule.steps.front();
  const uint32_t done = std::min(shared + 3, rest[0].rows - 1);
  rest[0] = {0, done, rest[0].rows - done};
  rest[1] = {1, shared, rest[1].rows - shared};
  schedule.steps.insert(schedule.steps.begin(), Schedule::Step{{0, 0, done}});
  return schedule;
}

Schedule on_plain_pages(const Scenario& scenario, const Schedule& schedule) {
  Schedule plain = start(scenario);
  plain.has_holes = false;
  plain.steps = schedule.steps;
  return plain;
}

uint32_t batch_size_of(const Scenario& scenario, const Schedule& schedule, uint32_t row) {
  for (const Schedule::Step& step : schedule.steps) {
    uint32_t rows = 0;
    bool computes_it = false;
    for (const Schedule::Piece& piece : step) {
      const uint32_t first = scenario.first_row(piece.sequence) + piece.first;
      computes_it |= first <= row && row < first + piece.rows;
      rows += piece.rows;
    }
    if (computes_it) return rows;
  }
  return 0;
}

uint32_t outputs_of(const Scenario& scenario, const Schedule::Piece& piece) {
  const Scenario::SequenceShape& sequence = scenario.sequences[piece.sequence];
  const uint32_t end = piece.first + piece.rows;
  return end - std::clamp(sequence.rows - sequence.outputs, piece.first, end);
}

tenon_limits limits_for(const Scenario& scenario, const Schedule& schedule) {
  constexpr uint32_t spare = 2;
  tenon_limits limits{.size = sizeof(tenon_limits),
                      .sequences = static_cast<uint32_t>(scenario.sequences.size())};
  for (const Schedule::Step& step : schedule.steps) {
    uint32_t rows = 0;
    uint32_t outputs = 0;
    for (const Schedule::Piece& piece : step) {
      rows += piece.rows;
      outputs += outputs_of(scenario, piece);
    }
    limits.rows = std::max({limits.rows, rows + spare, limits.sequences});
    limits.outputs = std::max(limits.outputs, outputs + spare);
  }
  for (const Scenario::SequenceShape& sequence : scenario.sequences) {
    limits.context = std::max(limits.context, sequence.first_position + sequence.rows);
  }
  // Poisoning writes whole pages.
  if (schedule.poisons_cache) limits.context = std::max(limits.context, page_tokens);
  return limits;
}

}  // namespace tenon::conformance
