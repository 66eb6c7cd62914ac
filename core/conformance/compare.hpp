#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/conformance/harness.hpp"

namespace tenon::conformance {

/// The relative L2 error of one row, over all of a node's outputs; NaN if an element is. The
/// outputs count as one row because a narrow one can cancel to nearly nothing by chance. The
/// ids of a route are not numbers of that kind: the error is infinite if one differs.
double row_error(const Node& node, const Values& actual, const Values& expected, uint32_t row);

/// The largest row_error() that a node may have when it runs alone.
double limit_of(const Node& node, Precision precision, bool quantizes_exactly);

/// Fails, with the place and the size of the error, if a row is further off than `limit`.
void expect_row_within(double limit, const Node& node, const Values& actual, const Values& expected,
                       uint32_t row);

/// Fails unless every kept value is within the limit for what `harness`'s subject does to it.
void expect_accurate(const Scenario& scenario, const Harness& harness, const Values& actual,
                     const Values& expected);

struct Mismatch {
  uint32_t row;
  uint32_t column;
  float actual;
  float expected;
};

/// The first element whose bits differ, in the rows that `schedule` computes.
std::optional<Mismatch> find_mismatch(const Scenario& scenario, const Schedule& schedule,
                                      const Values& actual, const Values& expected);

/// Fails if there is one. The message begins with `cause`.
void expect_same_bits(const Scenario& scenario, const Schedule& schedule, const Values& actual,
                      const Values& expected, std::string_view cause = "");

}  // namespace tenon::conformance
