#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <tenon/abi/step.h>

#include "core/conformance/random.hpp"
#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

/// One way to run a scenario: its steps and its pages. No bit of a result may depend on it.
struct Schedule {
  /// Some consecutive rows of a sequence, counted from its first.
  struct Piece {
    uint32_t sequence = 0;
    uint32_t first = 0;
    uint32_t rows = 0;
  };
  using Step = std::vector<Piece>;

  std::vector<Step> steps;
  std::vector<std::vector<uint32_t>> page_tables;  ///< By sequence, in the first group.
  /// Tables have a hole for each page that a step does not need. Without this, a recurrent layer
  /// has to save its state in every page.
  bool has_holes = true;
  bool grows_late = false;      ///< Pools gain each page only when a step needs it.
  bool poisons_cache = false;   ///< Every slot that no row may see holds NaN.
  bool is_speculative = false;  ///< Each step runs speculatively, and then again for real.
  size_t cache_only_steps = 0;  ///< The first steps, which run only kv_write and give no results.
};

/// Every row in a single step, with no holes in the page tables.
Schedule in_one_step(const Scenario& scenario);

/// All but the last row in one step, and then that row alone.
Schedule with_last_row_apart(const Scenario& scenario);

/// One sequence after another, with at most `rows` rows in a step.
Schedule in_turn(const Scenario& scenario, uint32_t rows);

/// The sequences side by side, in changing order, and in pieces of uneven sizes.
Schedule in_uneven_pieces(const Scenario& scenario);

Schedule on_shuffled_pages(const Scenario& scenario, Random& random);
Schedule on_growing_pools(const Scenario& scenario);
Schedule on_poisoned_cache(const Scenario& scenario);
Schedule with_rollback(const Scenario& scenario);

/// As after a prefix cache hit: the second sequence skips its shared rows, and reads the pages that
/// the first filled.
Schedule on_shared_pages(const Scenario& scenario);

/// The same steps, with nothing unusual about their pages.
Schedule on_plain_pages(const Scenario& scenario, const Schedule& schedule);

/// The number of rows in the step that computes `row`.
uint32_t batch_size_of(const Scenario& scenario, const Schedule& schedule, uint32_t row);

/// How many of a piece's last rows are output rows.
uint32_t outputs_of(const Scenario& scenario, const Schedule::Piece& piece);

/// Limits that leave a few rows spare.
tenon_limits limits_for(const Scenario& scenario, const Schedule& schedule);

}  // namespace tenon::conformance
