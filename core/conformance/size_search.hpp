#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/conformance/test_case.hpp"
#include "core/runtime/device.hpp"

namespace tenon::conformance {

/// One of a suite's generators, at a size that a device accepts.
struct SizedTest {
  const TestSuite::Generator* generator;
  Size size;
  std::optional<Axis> axis;  ///< The axis on which the size is large, if any.
};

/// The most rows of history in one step.
inline constexpr uint32_t prefill_rows = 126;

tenon_limits limits_for(const Size& size);

/// Finds the sizes at which to test a device. A plugin may refuse any shape, such as one too small
/// to be worth a BLAS call or too large for its launch grid, so this asks `supports` about each.
class SizeSearch {
 public:
  enum class Effort {
    probe,  ///< About a second for a whole device, so a costly variant may be left out.
    kit     ///< Each variant, and at larger sizes.
  };

  /// `suites` must outlive this object and its results.
  SizeSearch(const DeviceRef& device, std::span<const TestSuite> suites, Effort effort);

  /// At the suite's default size, or else at the smallest that the device accepts.
  const std::optional<SizedTest>& small_test(const TestSuite& suite);

  /// As far along the axis as the device accepts, in ascending order. Empty if it accepts none.
  std::vector<SizedTest> large_tests(const TestSuite& suite, SizeTarget target);

  /// Whether it is the first of its op and family that the device accepts.
  bool is_first_of_family(const TestSuite& suite);

  /// The device's first reason for refusing a size of the suite.
  const std::string& refusal(const TestSuite& suite) { return refusals_[&suite]; }

 private:
  struct Accepted {
    SizedTest test;
    uint64_t work;
  };

  SizedTest with_more_rows(const TestSuite& suite, SizedTest test, uint64_t budget, bool is_first);
  std::optional<Accepted> cheapest(const TestSuite& suite, std::span<const Size> sizes);
  std::optional<Accepted> at(const TestSuite& suite, Axis axis, uint32_t extent);
  bool accepts(const TestSuite& suite, const Graph& graph, const tenon_limits& limits);

  Device device_;
  std::span<const TestSuite> suites_;
  Effort effort_;
  std::map<const TestSuite*, std::optional<SizedTest>> small_tests_;
  std::map<const TestSuite*, std::string> refusals_;
};

}  // namespace tenon::conformance
