// The parts of a graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <tenon/abi/node.h>
#include <tenon/abi/ops.h>
#include <tenon/abi/step.h>

#include "core/graph/ops.hpp"
#include "core/graph/retention.hpp"

namespace tenon {

using ValueId = uint32_t;
using WeightId = uint32_t;
using PoolId = uint32_t;
using StageId = uint32_t;

/// Whether a value has a row for every token of a step, or only for those that need logits.
enum class RowSet : uint32_t { all = TENON_ROWS_ALL, outputs = TENON_ROWS_OUTPUT };

/// A matrix of f32 activations.
struct ValueInfo {
  RowSet rows = RowSet::all;
  uint32_t columns = 0;
  bool is_input = false;   ///< The host writes it before each step.
  bool is_kept = false;    ///< The host reads it after each step.
  bool is_sparse = false;  ///< An input that has only the step's supplied rows.

  uint32_t rows_in(const tenon_limits& limits) const {
    return rows == RowSet::all ? limits.rows : limits.outputs;
  }
  uint32_t rows_in(const tenon_step& step) const {
    return rows == RowSet::all ? step.row_count : step.output_count;
  }
};

/// Some columns of a value.
struct Operand {
  ValueId value = 0;
  uint32_t first_column = 0;
  uint32_t columns = 0;

  Operand slice(uint32_t first, uint32_t count) const {
    return {value, first_column + first, count};
  }
};

/// One layer's paged KV cache, latent cache or recurrent state.
struct PoolShape {
  const char* format = TENON_STATE_KV_F16;
  uint32_t heads = 0;
  uint32_t head_dim = 0;
  Retention retention;
  uint32_t group = 0;   ///< Its KV cache group, which Graph::add_pool() sets.
  uint32_t stride = 1;  ///< The positions for each entry of a latent cache.
};

/// The slot of the down projection among an expert's weights: gate, bias, up, bias, down, bias.
inline constexpr size_t expert_down_slot = 4;

/// Expert ids travel as f32, which holds no more integers exactly.
inline constexpr uint32_t max_expert_ids = 1 << 24;

/// The index that argmax finds travels as f32 too.
inline constexpr uint32_t max_argmax_columns = 1 << 24;

inline bool needs_factor(const tenon_activation_attributes& activation) {
  return activation.function == TENON_ACTIVATION_CLAMPED_SWIGLU ||
         activation.function == TENON_ACTIVATION_CLAMPED_SILU ||
         activation.function == TENON_ACTIVATION_CAPPED_SWIGLU;
}

struct Node {
  using Attributes = std::variant<
      std::monostate, tenon_embed_attributes, tenon_supply_rows_attributes, tenon_norm_attributes,
      tenon_activation_attributes, tenon_rope_attributes, tenon_attention_attributes,
      tenon_moe_route_attributes, tenon_moe_route_2_attributes, tenon_moe_experts_attributes,
      tenon_causal_conv1d_attributes, tenon_gated_delta_attributes, tenon_selective_scan_attributes,
      tenon_concat_attributes, tenon_sum_attributes, tenon_softmax_attributes, tenon_mix_attributes,
      tenon_rope_3_attributes, tenon_latent_attention_attributes, tenon_indexer_attributes,
      tenon_compress_attributes>;

  const Op* op = nullptr;
  std::string name;
  StageId stage = 0;
  std::optional<uint32_t> layer;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<std::optional<WeightId>> weights;
  std::optional<PoolId> pool;

  /// Takes a TENON_OP_ constant. Prefer a trait of `op`, which later ops can have too.
  bool is(std::string_view abi_name) const { return op->abi_name == abi_name; }

  /// The op as users write it: "attention".
  std::string_view op_name() const { return op->name(); }

  /// The TENON_USE_ flag of the weight in `slot`.
  uint32_t weight_use(size_t slot) const { return op->weight_uses[slot % 2]; }

  /// Whether `slot` holds a matrix or a table, which may have any encoding.
  bool has_matrix(size_t slot) const {
    return weights[slot] && weight_use(slot) != TENON_USE_VECTOR;
  }

  /// The first slot that holds a weight, or the number of slots.
  size_t first_weight_slot() const {
    size_t slot = 0;
    while (slot < weights.size() && !weights[slot]) ++slot;
    return slot;
  }

  bool is_router() const { return op->moe_role == MoeRole::router; }
  bool has_experts() const { return op->moe_role == MoeRole::experts; }

  /// The expert ids that a router writes, or that a node with experts reads.
  const Operand& top_k_ids() const { return is_router() ? outputs[0] : inputs[1]; }

  /// For a node with experts: the number of expert ids that it has slots for, held or not.
  size_t expert_count() const { return weights.size() / TENON_WEIGHTS_PER_EXPERT; }
};

}  // namespace tenon
