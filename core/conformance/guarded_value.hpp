#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tenon::conformance {

/// The host's memory for a bound value. NaN fills its spare rows and a guard on either side, so
/// that a stray read poisons a result and a stray write is seen.
class GuardedValue {
 public:
  GuardedValue(uint32_t max_rows, uint32_t columns);
  GuardedValue(const GuardedValue&) = delete;
  GuardedValue& operator=(const GuardedValue&) = delete;

  float* row(size_t index) { return &floats_[first_ + index * columns_]; }

  /// The rows, and the guard that follows them.
  std::span<std::byte> bytes() {
    return std::as_writable_bytes(std::span(floats_).subspan(first_));
  }

  /// Call one of these before a run, and the check of the same role after it.
  void reset_as_input();
  void reset_as_output();
  void remember() { remembered_ = floats_; }

  void expect_unchanged(std::string_view reader) const;
  void expect_only_rows_written(uint32_t rows, std::string_view writer) const;

 private:
  uint32_t columns_;
  std::vector<float> floats_;
  size_t first_;  ///< Where row 0 begins.
  std::vector<float> remembered_;
};

}  // namespace tenon::conformance
