#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <tenon/plugin/scratch_planner.hpp>

#include "driver.hpp"
#include "segment.hpp"

namespace tenon::gpu {

/// A padded batch size. One list of launches, or one graph, serves every step up to it.
struct Bucket {
  uint32_t rows = 0;
  uint32_t outputs = 0;

  auto operator<=>(const Bucket&) const = default;
};

/// Turns a segment into kernel launches. Each op asks it for memory and adds its kernels. Memory is
/// sized by the limits, so it is the same for every bucket.
class Planner {
 public:
  Planner(const Segment& segment, Bucket bucket, Address step = 0, Address scratch = 0);

  const std::vector<Launch>& launches() const { return launches_; }
  uint64_t scratch_bytes() const { return scratch_.peak(); }

  /// rows() is the bucket's count, for a grid, and max_rows() the limit, for memory.
  uint32_t rows(const tenon_operand& operand) const;
  uint32_t max_rows(const tenon_operand& operand) const;
  uint32_t sequences() const;
  uint32_t context() const { return segment_.limits.context; }

  Step step(const tenon_operand& operand) const { return {{step_}, operand.rows}; }
  Items items(const tenon_operand& operand) const { return {step(operand), {.columns = 1}}; }

  /// The f32 rows of an input or an output, allocated on first use.
  Rows floats(const tenon_operand& operand);

  /// For a kernel that can write either form of an output: each is absent unless it has a reader.
  /// Ask for the quantized one first.
  Rows floats_if_read(const tenon_operand& output);
  Quantized quantized_if_read(const tenon_operand& output);

  /// The input, if the kernel that made it has quantized it.
  std::optional<Quantized> find_quantized(const tenon_operand& input) const;

  /// Temporaries, which are released after the current node.
  Address temporary(uint64_t bytes);
  Rows temporary_rows(uint64_t rows, uint32_t columns);
  Quantized temporary_quantized(uint64_t rows, uint32_t columns);

  /// The node after the current one, or null. An op that fuses it calls take_next().
  const Node* next() const;
  void take_next() { ++index_; }

  /// Leaves out an empty grid, and refuses one that is too large.
  template <class Arguments>
  void launch(Grid grid, const Arguments& arguments) {
    add(Launch(grid, arguments));
  }

 private:
  struct Value {
    size_t last_reader = 0;
    bool is_read_as_floats = false;
    bool is_read_quantized = false;
    std::optional<size_t> floats;  ///< Offsets in the scratch.
    std::optional<size_t> quantized;
  };

  void find_readers();
  void release_after(const Node& node);
  void add(const Launch& launch);

  const Segment& segment_;
  Bucket bucket_;
  Address step_;
  Address base_;
  plugin::ScratchPlanner scratch_;
  std::map<uint32_t, Value> values_;
  std::vector<size_t> temporaries_;
  size_t index_ = 0;
  std::vector<Launch> launches_;
};

}  // namespace tenon::gpu
