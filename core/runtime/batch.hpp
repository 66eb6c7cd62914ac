// What one step of a stage takes and gives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "core/graph/node.hpp"
#include "core/runtime/step.hpp"
#include "core/support/error.hpp"

namespace tenon {

/// The packed rows for one of a stage's named inputs: one for each row that its value has.
struct InputRows {
  std::string_view name;
  std::span<const float> values;
};

/// Of one of a stage's named outputs, the caller reads only the first `rows`. The others are not
/// downloaded.
struct WantedRows {
  std::string_view name;
  uint32_t rows = 0;
};

/// Rows are in the order of the chunks. The chunks' page tables are borrowed until the step is
/// waited for, and the rest is copied.
struct Batch {
  std::span<const Chunk> chunks;
  std::span<const InputRows> inputs;
  std::span<const WantedRows> wanted;  ///< An output that is not listed has all its rows.

  /// Called after each segment but the last, with no device busy. It may throw, to give up.
  std::function<void()> between_segments;
};

/// A step that has been submitted.
struct [[nodiscard]] Ticket {
  StageId stage = 0;
  uint64_t serial = 0;
};

/// The packed rows of one of a stage's named outputs.
struct OutputRows {
  std::string_view name;
  std::span<float> values;
  uint32_t columns = 0;

  std::span<float> operator[](size_t row) const { return values.subspan(row * columns, columns); }
};

/// A step's results. They are the caller's to change, until that stage's next step.
struct Outputs {
  std::span<const OutputRows> all;  ///< In the order of the stage's outputs.

  const OutputRows& operator[](std::string_view name) const {
    const auto found = std::ranges::find(all, name, &OutputRows::name);
    if (found == all.end()) fail(ErrorKind::invalid_argument, "no output is named {}", name);
    return *found;
  }
};

}  // namespace tenon
