#include "core/conformance/guarded_value.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "core/conformance/wrong_answer.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t alignment = 64;
constexpr size_t guard_floats = 64;

/// A NaN that no arithmetic makes by itself.
constexpr uint32_t unwritten = 0x7fc0beef;

// Most of a large value is spare in a small step, so these two go at the speed of memcpy and
// memcmp.

void fill(std::span<float> floats, float value) {
  floats.front() = value;
  for (size_t done = 1; done < floats.size(); done *= 2) {
    std::copy_n(floats.begin(), std::min(done, floats.size() - done), floats.begin() + done);
  }
}

bool is_untouched(std::span<const float> floats) {
  return std::bit_cast<uint32_t>(floats.front()) == unwritten &&
         std::memcmp(floats.data(), &floats[1], floats.size_bytes() - sizeof(float)) == 0;
}

}  // namespace

GuardedValue::GuardedValue(uint32_t max_rows, uint32_t columns)
    : columns_(columns),
      floats_(size_t{max_rows} * columns + 3 * guard_floats),
      first_(guard_floats +
             -reinterpret_cast<uintptr_t>(floats_.data()) % alignment / sizeof(float)) {}

void GuardedValue::reset_as_input() { fill(floats_, std::numeric_limits<float>::quiet_NaN()); }

void GuardedValue::reset_as_output() { fill(floats_, std::bit_cast<float>(unwritten)); }

void GuardedValue::expect_unchanged(std::string_view reader) const {
  if (std::memcmp(floats_.data(), remembered_.data(), floats_.size() * sizeof(float)) != 0) {
    throw WrongAnswer("an input of {} was written to", reader);
  }
}

void GuardedValue::expect_only_rows_written(uint32_t rows, std::string_view writer) const {
  const size_t end = first_ + size_t{rows} * columns_;
  const std::span all(floats_);
  const bool spares_the_rest = is_untouched(all.first(first_)) && is_untouched(all.subspan(end));
  for (size_t i = 0; i < (spares_the_rest ? end : all.size()); ++i) {
    const bool is_written = std::bit_cast<uint32_t>(floats_[i]) != unwritten;
    if (is_written == (first_ <= i && i < end)) continue;
    if (i < first_) throw WrongAnswer("{} wrote before the start of its output", writer);
    throw WrongAnswer("{} {} row {}, column {} of an output of {} rows and {} columns", writer,
                      is_written ? "wrote past the end, at" : "left unwritten",
                      (i - first_) / columns_, (i - first_) % columns_, rows, columns_);
  }
}

}  // namespace tenon::conformance
