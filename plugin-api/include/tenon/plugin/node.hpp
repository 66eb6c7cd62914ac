// Reading a tenon_node and a tenon_step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/abi/backend.h>
#include <tenon/plugin/objects.hpp>

namespace tenon::plugin {

inline bool is_op(const tenon_node& node, std::string_view op) { return node.op == op; }

template <class Attributes>
const Attributes& attributes_of(const tenon_node& node) {
  return *static_cast<const Attributes*>(node.attributes);
}

inline std::span<const tenon_operand> inputs_of(const tenon_node& node) {
  return {node.inputs, node.input_count};
}

inline std::span<const tenon_operand> outputs_of(const tenon_node& node) {
  return {node.outputs, node.output_count};
}

/// A node's weight, as the class that the device made it from; null if it is absent.
template <class WeightClass>
const WeightClass* weight_of(const tenon_node& node, uint32_t index) {
  tenon_weight* handle = node.weights[index];
  return handle == nullptr ? nullptr : &from_handle<WeightClass>(handle);
}

/// Refuses a node unless all its operands are f32, with rows of a kind that this header knows.
inline void expect_f32_operands(const tenon_node& node) {
  for (const auto operands : {inputs_of(node), outputs_of(node)}) {
    for (const tenon_operand& operand : operands) {
      if (operand.type != std::string_view(TENON_TYPE_F32)) {
        refuse(std::string("no kernel for activations of type ") + operand.type);
      }
      if (operand.rows > TENON_ROWS_OUTPUT) refuse("no kernel for this kind of rows");
    }
  }
}

/// Refuses a node whose attributes hold a constant from a later minor of the ABI. A plugin that has
/// the activations or norms of a later minor than 1.0 names the last of them.
inline void expect_known_constants(const tenon_node& node,
                                   uint32_t last_activation = TENON_ACTIVATION_CLAMPED_SWIGLU,
                                   uint32_t last_norm = TENON_NORM_LAYER) {
  bool known = true;
  if (is_op(node, TENON_OP_EMBED)) {
    known = attributes_of<tenon_embed_attributes>(node).index <= TENON_EMBED_BY_POSITION;
  } else if (is_op(node, TENON_OP_NORM)) {
    known = attributes_of<tenon_norm_attributes>(node).kind <= last_norm;
  } else if (is_op(node, TENON_OP_ACTIVATION)) {
    known = attributes_of<tenon_activation_attributes>(node).function <= last_activation;
  } else if (is_op(node, TENON_OP_SUPPLY_ROWS)) {
    known = attributes_of<tenon_supply_rows_attributes>(node).mode <= TENON_SUPPLY_ADDS;
  } else if (is_op(node, TENON_OP_ROPE) || is_op(node, TENON_OP_ROPE_2) ||
             is_op(node, TENON_OP_ROPE_3)) {
    known = attributes_of<tenon_rope_attributes>(node).pairing <= TENON_ROPE_ADJACENT;
  } else if (is_op(node, TENON_OP_ATTENTION_2)) {
    known = attributes_of<tenon_attention_attributes>(node).sees_ahead <= TENON_AHEAD_SPAN;
  } else if (is_op(node, TENON_OP_MOE_EXPERTS) || is_op(node, TENON_OP_MOE_EXPERTS_2) ||
             is_op(node, TENON_OP_MOE_EXPERTS_3)) {
    known =
        attributes_of<tenon_moe_experts_attributes>(node).activation.function <= last_activation;
  } else if (is_op(node, TENON_OP_MOE_ROUTE_2)) {
    known = attributes_of<tenon_moe_route_2_attributes>(node).scoring <= TENON_SCORE_SQRT_SOFTPLUS;
  } else if (is_op(node, TENON_OP_GATED_DELTA)) {
    known = attributes_of<tenon_gated_delta_attributes>(node).head_order <= TENON_HEADS_TILED;
  }
  if (!known) refuse(std::string("no kernel for this variant of ") + node.op);
}

/// The ids of the experts that a moe_experts node holds, in ascending order.
inline std::vector<uint32_t> experts_of(const tenon_node& node) {
  std::vector<uint32_t> ids;
  for (uint32_t id = 0; id < node.weight_count / TENON_WEIGHTS_PER_EXPERT; ++id) {
    if (node.weight_descs[id * TENON_WEIGHTS_PER_EXPERT] != nullptr) ids.push_back(id);
  }
  return ids;
}

inline uint32_t max_rows(const tenon_operand& operand, const tenon_limits& limits) {
  return operand.rows == TENON_ROWS_ALL ? limits.rows : limits.outputs;
}

inline uint32_t row_count(const tenon_operand& operand, const tenon_step& step) {
  return operand.rows == TENON_ROWS_ALL ? step.row_count : step.output_count;
}

inline uint32_t sequence_of(const tenon_step& step, uint32_t row) {
  const uint32_t* ends = step.row_offsets + 1;
  return static_cast<uint32_t>(std::upper_bound(ends, ends + step.sequence_count, row) - ends);
}

/// Maps a value's `row` to its index among the step's rows. `rows` is the value's TENON_ROWS_
/// constant.
inline uint32_t step_row(const tenon_step& step, uint32_t rows, uint32_t row) {
  return rows == TENON_ROWS_ALL ? row : step.output_rows[row];
}

/// The first row of a sequence in a value with these `rows`. It ends where the next sequence
/// begins.
inline uint32_t first_row_of(const tenon_step& step, uint32_t rows, uint32_t sequence) {
  const uint32_t first = step.row_offsets[sequence];
  if (rows == TENON_ROWS_ALL) return first;
  const uint32_t* outputs = step.output_rows;
  return static_cast<uint32_t>(std::lower_bound(outputs, outputs + step.output_count, first) -
                               outputs);
}

/// The LoRA adapter of `row`, in a value with these `rows`.
inline uint32_t adapter_of(const tenon_step& step, uint32_t rows, uint32_t row) {
  return step.adapters[sequence_of(step, step_row(step, rows, row))];
}

/// A sequence's block table: its page ids in the paged KV cache of a group.
inline const uint32_t* page_table(const tenon_step& step, uint32_t group, uint32_t sequence) {
  return step.page_tables[group * step.sequence_count + sequence];
}

/// The block table of the sequence that `row` belongs to.
inline const uint32_t* page_table_of(const tenon_step& step, uint32_t group, uint32_t row) {
  return page_table(step, group, sequence_of(step, row));
}

/// The page in which to save the recurrent state after one of a sequence's rows, or TENON_NO_PAGE.
inline uint32_t page_to_save(const tenon_step& step, uint32_t group, uint32_t sequence,
                             uint32_t row) {
  const uint32_t position = step.positions[row];
  const bool is_last = row + 1 == step.row_offsets[sequence + 1];
  if (!is_last && (position + 1) % TENON_PAGE_TOKENS != 0) return TENON_NO_PAGE;
  return page_table(step, group, sequence)[position / TENON_PAGE_TOKENS];
}

/// The last position that one of the step's rows attends to.
inline uint32_t last_visible(const tenon_step& step, uint32_t row, uint32_t sees_ahead) {
  if (sees_ahead == TENON_AHEAD_NOTHING) return step.positions[row];
  if (sees_ahead == TENON_AHEAD_SPAN) return step.span_ends[row];
  return step.positions[step.row_offsets[sequence_of(step, row) + 1] - 1];
}

/// The same for attention/2, in which an encoder's window also limits how far ahead a row sees.
inline uint32_t last_visible(const tenon_step& step, uint32_t row,
                             const tenon_attention_attributes& op) {
  const uint32_t last = last_visible(step, row, op.sees_ahead);
  if (op.sees_ahead != TENON_AHEAD_SEQUENCE || op.window == 0) return last;
  return step.positions[row] + std::min(last - step.positions[row], op.window - 1);
}

/// The position by which RoPE rotates one pair of a row. `axes` is the second weight of rope/2, or
/// null for rope/1.
inline uint32_t rope_position(const tenon_step& step, uint32_t row, const float* axes,
                              size_t pair) {
  if (axes == nullptr) return step.positions[row];
  return step.coordinates[size_t{row} * TENON_AXES + static_cast<size_t>(axes[pair])];
}

/// What a rope node of any revision rounds its positions down to.
inline uint32_t rope_stride(const tenon_node& node) {
  return is_op(node, TENON_OP_ROPE_3) ? attributes_of<tenon_rope_3_attributes>(node).stride : 1;
}

/// The first position in the sliding window of a row at `position`.
inline uint32_t first_visible(uint32_t position, uint32_t window) {
  return window == 0 || position < window ? 0 : position - window + 1;
}

}  // namespace tenon::plugin
