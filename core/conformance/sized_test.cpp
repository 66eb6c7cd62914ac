#include "core/conformance/sized_test.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/conformance/compare.hpp"
#include "core/conformance/wrong_answer.hpp"

namespace tenon::conformance {
namespace {

/// A schedule with page tables but no steps. Positions before a sequence's first get no pages of
/// their own.
Schedule with_pages(const TestCase& tc) {
  Schedule schedule = in_one_step(tc);
  schedule.steps.clear();
  schedule.has_holes = true;
  const uint32_t skipped = tc.size.first_position / page_tokens;
  for (auto& table : schedule.page_tables) {
    for (uint32_t& page : table) page -= std::min(page, skipped);
  }
  return schedule;
}

/// The history, a step of nearly all the rows, and a decode step with the last of each sequence.
Schedule in_large_steps(const TestCase& tc, bool ends_with_decode) {
  Schedule schedule = with_pages(tc);
  const uint32_t history = tc.size.history;
  for (uint32_t first = 0; first < history; first += prefill_rows) {
    schedule.steps.push_back({{0, first, std::min(prefill_rows, history - first)}});
  }
  if (tc.caches_history) schedule.cache_only_steps = schedule.steps.size();
  const auto add_step = [&](uint32_t first, uint32_t end) {
    Schedule::Step& step = schedule.steps.emplace_back();
    for (uint32_t i = 0; i < tc.size.sequences; ++i) step.push_back({i, first, end - first});
  };
  const uint32_t rows = tc.rows_per_sequence();
  add_step(history, ends_with_decode ? rows - 1 : rows);
  if (ends_with_decode) add_step(rows - 1, rows);
  return schedule;
}

/// Sizes at which plugins tend to switch kernels. To save time, a large test repeats only a part of
/// its rows. One of over 1,000 rows follows one of about 500, which has had the smaller batches.
std::vector<uint32_t> batch_sizes(const Size& size) {
  if (size.rows > 1000) return {1, 100, 128, 256};
  if (size.rows > 200) return {1, 2, 3, 4, 5, 8, 16, 17, 32, 33, 64};
  if (size.rows > 64) return {1, 2, 3, 4, 17};
  if (size.rows >= 10) return {1, 2, 3, 4};
  return size.rows >= 6 ? std::vector<uint32_t>{1, 2, 3} : std::vector<uint32_t>{1};
}

/// The first rows after the history again, in smaller batches.
Schedule in_small_batches(const TestCase& tc) {
  Schedule schedule = with_pages(tc);
  const uint32_t each = tc.rows_per_sequence();
  if (tc.is_unchunked) {
    if (tc.size.sequences > 1) schedule.steps.push_back({{0, 0, each}});
    return schedule;
  }
  uint32_t row = tc.size.history;
  for (const uint32_t batch : batch_sizes(tc.size)) {
    const uint32_t end = row + batch;
    Schedule::Step& step = schedule.steps.emplace_back();
    for (; row < end; row += step.back().rows) {
      step.push_back({row / each, row % each, std::min(end - row, each - row % each)});
    }
  }
  return schedule;
}

void expect_batch_invariant(const TestCase& tc, const Schedule& small, const Values& in_small,
                            const Schedule& large, const Values& in_large) {
  const std::optional<Mismatch> mismatch = find_mismatch(tc, small, in_small, in_large);
  if (!mismatch) return;
  throw WrongAnswer(
      "its bits depend on the batch size, which the contract forbids: row {}, column {} is {} in a "
      "step of {} rows, but {} in one of {}",
      mismatch->row, mismatch->column, mismatch->expected, batch_size_of(tc, large, mismatch->row),
      mismatch->actual, batch_size_of(tc, small, mismatch->row));
}

/// In a wide row, the first wrong column locates an index overflow better than the worst one does.
std::string first_wrong_column(const TestCase& tc, const Values& actual) {
  const auto& [id, answers] = *tc.expected.rbegin();
  const std::span<const float> wanted = answers[answers.rows - 1];
  const std::span<const float> got = actual.at(id)[answers.rows - 1];
  const double margin = 0.1 * std::sqrt(dot(wanted, wanted) / answers.columns);
  for (size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - wanted[i]) <= margin)) {
      return fmt::format("; the first wrong column is {}", i);
    }
  }
  return "";
}

void run(const DeviceRef& device, const SizedTest& test, const Random& random) {
  TestCase tc(test.size, random);
  (*test.generator)(tc);
  Harness harness(tc.graph, limits_for(tc.size), device);
  harness.load(tc.graph.weights());
  // A decode step would cost a wide matrix one more pass, and the small batches begin with one.
  const bool is_wide = test.axis == Axis::columns || test.axis == Axis::outputs;
  const Schedule large = in_large_steps(tc, !tc.is_unchunked && !is_wide);
  const Schedule small = in_small_batches(tc);
  const Values in_large = harness.run(tc, large);
  const Values in_small = harness.run(tc, small);

  // If even row 0 differs between a batch of one and a large batch, the cause is the batch size,
  // and not a row index. On the other axes, a wrong answer is better blamed on the large size.
  if (!test.axis || test.axis == Axis::rows || test.axis == Axis::sequences) {
    Schedule first_row = small;
    first_row.steps.resize(std::min<size_t>(small.steps.size(), 1));
    expect_batch_invariant(tc, first_row, in_small, large, in_large);
  }
  try {
    expect_accurate(tc, harness, in_large, tc.expected);
  } catch (const WrongAnswer& wrong) {
    throw WrongAnswer("{}{}", wrong.what(), is_wide ? first_wrong_column(tc, in_large) : "");
  }
  expect_batch_invariant(tc, small, in_small, large, in_large);
}

std::string describe(Axis axis, const Size& size) {
  switch (axis) {
    case Axis::rows: return fmt::format("at {} rows", size.rows);
    case Axis::sequences: return fmt::format("at {} sequences", size.sequences);
    case Axis::columns: return fmt::format("at {} columns", size.columns);
    case Axis::outputs: return fmt::format("at {} outputs", size.outputs);
    case Axis::vocabulary: return fmt::format("with a vocabulary of {}", size.outputs);
    case Axis::experts: return fmt::format("at {} experts", size.experts);
    case Axis::context: return fmt::format("in a context of {} positions", size.history);
    case Axis::position: break;
  }
  return fmt::format("past {} positions", size.first_position);
}

}  // namespace

void run_sized_test(const DeviceRef& device, const SizedTest& test, const Random& random) {
  const std::string where = test.axis ? describe(*test.axis, test.size) + ", " : "";
  try {
    run(device, test, random);
  } catch (const WrongAnswer& wrong) {
    throw WrongAnswer("{}{}", where, wrong.what());
  } catch (const Error& error) {
    throw Error(error.kind(), where + error.what());
  }
}

std::string_view name_of(Axis axis) {
  static constexpr std::array names{"many_rows",    "many_sequences",   "many_columns",
                                    "many_outputs", "large_vocabulary", "many_experts",
                                    "long_context", "far_position"};
  return names.at(static_cast<size_t>(axis));
}

}  // namespace tenon::conformance
