#include "core/conformance/compare.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "core/conformance/wrong_answer.hpp"

namespace tenon::conformance {
namespace {

/// A row smaller than this is judged as if it had this size: denormals have few digits to keep.
constexpr double smallest_norm = 1e-25;

double square(double x) { return x * x; }

uint32_t bits(float x) { return std::bit_cast<uint32_t>(x); }

/// Fails unless `actual` has a NaN wherever `expected` does, and sets those elements to zero.
void cancel_nans(Values& actual, Values& expected) {
  for (auto& [id, matrix] : expected) {
    for (size_t i = 0; i < matrix.values.size(); ++i) {
      float& got = actual.at(id).values[i];
      if (!std::isnan(matrix.values[i])) continue;
      if (!std::isnan(got)) {
        throw WrongAnswer("in row {}, column {} is {}: it has lost a NaN", i / matrix.columns,
                          i % matrix.columns, got);
      }
      got = matrix.values[i] = 0;
    }
  }
}

/// A lora node may not touch a row for whose adapter it has no matrices.
void expect_base_kept(const Node& node, uint32_t adapter, const Values& actual,
                      const Values& expected, uint32_t row) {
  if (adapter != 0 && 2 * adapter <= node.weights.size() && node.weights[2 * adapter - 1]) return;
  const ValueId y = node.outputs.front().value;
  if (std::ranges::equal(actual.at(y)[row], expected.at(y)[row], {}, bits, bits)) return;
  throw WrongAnswer("row {} has no adapter here, but not the bits of its base", row);
}

/// Names the element of a row that is furthest off.
std::string worst_element(const Node& node, const Values& actual, const Values& expected,
                          uint32_t row) {
  std::string text;
  double worst = -1;
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const auto got = actual.at(node.outputs[output].value)[row];
    const auto wanted = expected.at(node.outputs[output].value)[row];
    for (size_t i = 0; i < got.size() && !std::isnan(worst); ++i) {
      const double distance = std::abs(double{got[i]} - wanted[i]);
      if (got[i] == wanted[i] || distance <= worst) continue;
      worst = distance;
      text = fmt::format("column {}{} is {}, not {}", i,
                         node.outputs.size() > 1 ? fmt::format(" of output {}", output) : "",
                         got[i], wanted[i]);
    }
  }
  return text;
}

/// Each node may add an error as large as its tolerance. Those are independent roundings, so they
/// add in squares. They do not grow on the way, because the kit's layers keep values near unit
/// size and add each branch to a residual stream that is at least as large. An f16 cache counts as
/// one more rounding wherever it is, since the slightest error may tip a key to the next f16.
double fused_limit(const Graph& graph, const Harness& harness) {
  double squares = 0;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    if (const auto precision = harness.precisions()[i]) {
      squares += square(limit_of(graph.nodes()[i], *precision, false));
    }
  }
  for (const PoolShape& pool : graph.pools()) {
    if (pool.format == std::string_view(TENON_STATE_KV_F16)) {
      squares += square(tolerance_of(Precision::f16));
    }
  }
  return std::sqrt(squares);
}

void expect_rows_accurate(const Scenario& scenario, const Harness& harness, const Values& actual,
                          const Values& expected) {
  const Graph& graph = scenario.graph;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (node.outputs.empty() || !actual.contains(node.outputs.front().value)) continue;
    const double limit = scenario.is_fused
                             ? fused_limit(graph, harness)
                             : limit_of(node, *harness.precisions()[i], scenario.quantizes_exactly);
    const bool all = graph.values()[node.outputs.front().value].rows == RowSet::all;
    for (uint32_t row = 0; row < scenario.rows(); ++row) {
      if (!all && !scenario.is_output(row)) continue;
      if (node.is(TENON_OP_LORA) && !scenario.is_fused) {
        expect_base_kept(node, scenario.adapter_of(row), actual, expected, row);
      }
      expect_row_within(limit, node, actual, expected, row);
    }
  }
}

}  // namespace

double row_error(const Node& node, const Values& actual, const Values& expected, uint32_t row) {
  double error = 0;
  double size = 0;
  for (const Operand& output : node.outputs) {
    const auto got = actual.at(output.value)[row];
    const auto wanted = expected.at(output.value)[row];
    const bool has_indices = node.is(TENON_OP_ARGMAX) || node.is(TENON_OP_INDEXER) ||
                             (node.is_router() && &output == &node.outputs.front());
    if (has_indices) {
      if (!std::ranges::equal(got, wanted)) return std::numeric_limits<double>::infinity();
      continue;
    }
    for (size_t i = 0; i < got.size(); ++i) {
      error += square(double{got[i]} - wanted[i]);
      size += square(wanted[i]);
    }
  }
  return std::sqrt(error) / std::max(std::sqrt(size), smallest_norm);
}

double limit_of(const Node& node, Precision precision, bool quantizes_exactly) {
  if (node.is(TENON_OP_EMBED) || node.is(TENON_OP_SELECT_ROWS) || node.is(TENON_OP_ARGMAX) ||
      node.is(TENON_OP_CONCAT))
    return 0;
  const bool is_exact = quantizes_exactly && precision == Precision::int8;
  const int products_in_series = node.has_experts() ? 2 : 1;
  return products_in_series * tolerance_of(is_exact ? Precision::f32 : precision);
}

void expect_row_within(double limit, const Node& node, const Values& actual, const Values& expected,
                       uint32_t row) {
  const double error = row_error(node, actual, expected, row);
  if (error <= limit) return;
  const std::string element = worst_element(node, actual, expected, row);
  if (std::isnan(error)) {
    throw WrongAnswer("in row {}, {}: an overflow, or a read of spare memory", row, element);
  }
  throw WrongAnswer("row {} is off by {:.2g}, but the limit is {:.2g}: {}", row, error, limit,
                    element);
}

void expect_accurate(const Scenario& scenario, const Harness& harness, const Values& actual,
                     const Values& expected) {
  if (!scenario.spreads_nan) {
    expect_rows_accurate(scenario, harness, actual, expected);
    return;
  }
  Values got = actual;
  Values wanted = expected;
  cancel_nans(got, wanted);
  expect_rows_accurate(scenario, harness, got, wanted);
}

std::optional<Mismatch> find_mismatch(const Scenario& scenario, const Schedule& schedule,
                                      const Values& actual, const Values& expected) {
  for (const Schedule::Step& step : schedule.steps) {
    for (const Schedule::Piece& piece : step) {
      const uint32_t first = scenario.first_row(piece.sequence) + piece.first;
      for (uint32_t row = first; row < first + piece.rows; ++row) {
        for (const auto& [id, matrix] : actual) {
          const auto [got, wanted] =
              std::ranges::mismatch(matrix[row], expected.at(id)[row], {}, bits, bits);
          if (got == matrix[row].end()) continue;
          return Mismatch{row, static_cast<uint32_t>(got - matrix[row].begin()), *got, *wanted};
        }
      }
    }
  }
  return std::nullopt;
}

void expect_same_bits(const Scenario& scenario, const Schedule& schedule, const Values& actual,
                      const Values& expected, std::string_view cause) {
  if (const auto found = find_mismatch(scenario, schedule, actual, expected)) {
    throw WrongAnswer(
        "{}row {}, column {} is {}, but it was {} with all rows in one step on one thread", cause,
        found->row, found->column, found->actual, found->expected);
  }
}

}  // namespace tenon::conformance
