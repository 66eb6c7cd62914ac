// The table of ops: all that the host knows about each op that abi/ops.md defines.
//
// To add an op, give it a row in ops.cpp and a builder in builders.cpp. Placement, profiling and
// calibration ask the row, and never test an op's name.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include <tenon/abi/weight.h>

namespace tenon {

class NodeInStep;
class ShapeCheck;
struct NodeShapes;
struct Work;

/// Checks a node's inputs, weights and attributes, and infers its outputs. See shape_rules.hpp.
using ShapeRule = NodeShapes(const ShapeCheck& node);

/// Counts the bytes and multiply-adds of a node in one step. See costs.hpp.
using CostRule = Work(const NodeInStep& node);

/// An op's part in a mixture-of-experts (MoE) layer.
enum class MoeRole {
  none,
  router,   ///< Input 0 is the router logits, and output 0 the ids of each row's top-k experts.
  experts,  ///< Runs the expert MLPs. Input 1 is the router's ids.
  combine,  ///< Sums the experts' results by their routing weights.
};

struct Op {
  const char* abi_name;  ///< A TENON_OP_ constant, with its revision: "attention/1".
  ShapeRule* shapes;
  CostRule* cost;

  /// The TENON_USE_ flag of the weights in even slots, and of those in odd slots.
  std::array<uint32_t, 2> weight_uses{TENON_USE_VECTOR, TENON_USE_VECTOR};

  MoeRole moe_role = MoeRole::none;

  /// Whether its weights are a norm's gain and bias, which set the size of each output column.
  bool is_norm = false;

  /// As users write it: "attention".
  constexpr std::string_view name() const {
    const std::string_view with_revision = abi_name;
    return with_revision.substr(0, with_revision.find('/'));
  }

  /// Whether it multiplies input 0 by the model's matrices, each of which is followed by its bias.
  bool is_matmul() const { return weight_uses[0] == TENON_USE_PRODUCT; }
};

/// The row for a TENON_OP_ constant. Rows live as long as the program.
const Op& op_of(std::string_view abi_name);

/// The name of every op, without its revision.
std::span<const std::string_view> op_names();

}  // namespace tenon
