#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/conformance/question.hpp"
#include "core/runtime/device.hpp"

namespace tenon::conformance {

/// A topic in a form and at a size that a device accepts.
struct SizedTest {
  const Topic::Form* form;
  Size size;
  std::optional<Axis> axis;  ///< The one on which it is large.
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

  /// `topics` must outlive this object and its results.
  SizeSearch(const DeviceRef& device, std::span<const Topic> topics, Effort effort);

  /// At the topic's usual size, or else at the smallest that the device accepts.
  const std::optional<SizedTest>& small_test(const Topic& topic);

  /// As far along the axis as the device accepts, in ascending order. Empty if it accepts none.
  std::vector<SizedTest> large_tests(const Topic& topic, Reach reach);

  /// Whether it is the first of its op and family that the device accepts.
  bool leads_family(const Topic& topic);

  /// The device's first reason for refusing a size of the topic.
  const std::string& refusal(const Topic& topic) { return refusals_[&topic]; }

 private:
  struct Accepted {
    SizedTest test;
    uint64_t work;
  };

  SizedTest with_more_rows(const Topic& topic, SizedTest test, uint64_t budget, bool leads);
  std::optional<Accepted> cheapest(const Topic& topic, std::span<const Size> sizes);
  std::optional<Accepted> at(const Topic& topic, Axis axis, uint32_t extent);
  bool accepts(const Topic& topic, const Graph& graph, const tenon_limits& limits);

  Device device_;
  std::span<const Topic> topics_;
  Effort effort_;
  std::map<const Topic*, std::optional<SizedTest>> small_tests_;
  std::map<const Topic*, std::string> refusals_;
};

}  // namespace tenon::conformance
