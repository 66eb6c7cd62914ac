#include "core/conformance/compare.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <string_view>

#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

/// A row smaller than this is judged as if it had this size: denormals have few digits to keep.
constexpr double smallest_norm = 1e-25;

double square(double x) { return x * x; }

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
      if (distance <= worst) continue;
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
double fused_limit(const Graph& graph, const Rig& rig) {
  double squares = 0;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    if (const auto precision = rig.precisions()[i]) {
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

}  // namespace

double row_error(const Node& node, const Values& actual, const Values& expected, uint32_t row) {
  double error = 0;
  double size = 0;
  for (const Operand& output : node.outputs) {
    const auto got = actual.at(output.value)[row];
    const auto wanted = expected.at(output.value)[row];
    for (size_t i = 0; i < got.size(); ++i) {
      error += square(double{got[i]} - wanted[i]);
      size += square(wanted[i]);
    }
  }
  return std::sqrt(error) / std::max(std::sqrt(size), smallest_norm);
}

double limit_of(const Node& node, Precision precision, bool quantizes_exactly) {
  if (node.op_name() == "embed" || node.op_name() == "select_rows") return 0;
  const bool is_exact = quantizes_exactly && precision == Precision::int8;
  return tolerance_of(is_exact ? Precision::f32 : precision);
}

void expect_row_within(double limit, const Node& node, const Values& actual, const Values& expected,
                       uint32_t row) {
  const double error = row_error(node, actual, expected, row);
  if (error <= limit) return;
  const std::string element = worst_element(node, actual, expected, row);
  if (std::isnan(error)) {
    fail(ErrorKind::backend, "in row {}, {}: an overflow, or a read of spare memory", row, element);
  }
  fail(ErrorKind::backend, "row {} is off by {:.2g}, but the limit is {:.2g}: {}", row, error,
       limit, element);
}

void expect_accurate(const Scenario& scenario, const Rig& rig, const Values& actual,
                     const Values& expected) {
  const Graph& graph = scenario.graph;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (node.outputs.empty() || !actual.contains(node.outputs.front().value)) continue;
    const double limit = scenario.is_fused
                             ? fused_limit(graph, rig)
                             : limit_of(node, *rig.precisions()[i], scenario.quantizes_exactly);
    const bool all = graph.values()[node.outputs.front().value].rows == RowSet::all;
    for (uint32_t row = 0; row < scenario.rows(); ++row) {
      if (all || scenario.is_output(row)) expect_row_within(limit, node, actual, expected, row);
    }
  }
}

void expect_same_bits(const Scenario& scenario, const Schedule& schedule, const Values& actual,
                      const Values& expected) {
  const auto bits = [](float x) { return std::bit_cast<uint32_t>(x); };
  for (const Schedule::Step& step : schedule.steps) {
    for (const Schedule::Piece& piece : step) {
      const uint32_t first = scenario.first_row(piece.sequence) + piece.first;
      for (uint32_t row = first; row < first + piece.rows; ++row) {
        for (const auto& [id, matrix] : actual) {
          const auto [got, wanted] =
              std::ranges::mismatch(matrix[row], expected.at(id)[row], {}, bits, bits);
          if (got == matrix[row].end()) continue;
          fail(ErrorKind::backend,
               "row {}, column {} is {}, but it was {} with all rows in one step on one thread",
               row, got - matrix[row].begin(), *got, *wanted);
        }
      }
    }
  }
}

}  // namespace tenon::conformance
