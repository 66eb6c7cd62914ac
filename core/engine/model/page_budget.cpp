#include "core/engine/model/page_budget.hpp"

#include <algorithm>

#include "core/support/error.hpp"

namespace tenon {
namespace {

/// A recurrent sequence holds its state at the last page boundary and its latest state, from before
/// the step and from after it, and those at its checkpoints.
constexpr size_t most_states = 4 + checkpoints_per_sequence;
static_assert(most_states == min_cache_states);

size_t wanted_pages(const Retention& retention, const ModelOptions& options) {
  if (retention.recurrent) return options.cache_states;
  const size_t all = pages_for(options.cache_tokens);
  if (retention.keeps_all()) return all;
  const size_t each = PageBudget{retention}.peak(options.context, 1);
  return std::min(all, options.cache_states * each + pages_for(options.step_rows));
}

}  // namespace

size_t PageBudget::peak(size_t tokens, size_t rows) const {
  if (retention.keeps_all()) return pages_for(tokens);
  // A sequence keeps what it needs to go on from its last page boundary, where others can join it.
  const size_t since_boundary = pages_for(rows + page_tokens - 1);
  const size_t most = retention.recurrent ? std::min(1 + since_boundary, most_states)
                                          : pages_for(retention.leading) +
                                                pages_for(retention.window - 1) + since_boundary;
  return std::min(most, pages_for(tokens));
}

std::vector<PageBudget> budget_pages(std::span<const Retention> groups,
                                     const ModelOptions& options) {
  std::vector<PageBudget> budgets;
  for (const Retention& retention : groups) {
    const PageBudget budget{retention, static_cast<uint32_t>(wanted_pages(retention, options))};
    const size_t needed = budget.peak(options.context, 1);
    if (budget.reserved < needed && retention.keeps_all()) {
      fail(ErrorKind::invalid_argument,
           "a cache of {} tokens cannot hold a context of {}: raise cache_tokens, lower context, "
           "or set kv_window",
           options.cache_tokens, options.context);
    }
    if (budget.reserved < needed) {
      fail(ErrorKind::invalid_argument,
           "a cache of {} tokens cannot hold a window of {} after the first {}: cache_tokens must "
           "be at least {}",
           options.cache_tokens, retention.window, retention.leading, needed * page_tokens);
    }
    budgets.push_back(budget);
  }
  return budgets;
}

std::vector<uint32_t> reserved_pages(std::span<const PageBudget> budgets) {
  std::vector<uint32_t> limits(budgets.size());
  std::ranges::transform(budgets, limits.begin(), &PageBudget::reserved);
  return limits;
}

uint32_t largest_chunk(std::span<const PageBudget> budgets, const ModelOptions& options) {
  uint32_t rows = options.step_rows;
  for (const PageBudget& budget : budgets) {
    while (budget.peak(options.context, rows) > budget.reserved) --rows;
  }
  return rows;
}

}  // namespace tenon
