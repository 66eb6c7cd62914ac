#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <tenon/abi/node.h>
#include <tenon/abi/ops.h>

#include "core/graph/retention.hpp"
#include "core/graph/tensor.hpp"

namespace tenon {

using ValueId = uint32_t;
using WeightId = uint32_t;
using PoolId = uint32_t;

enum class RowSet : uint32_t { all = TENON_ROWS_ALL, outputs = TENON_ROWS_OUTPUT };

/// A matrix of f32 activations.
struct Value {
  RowSet rows = RowSet::all;
  uint32_t columns = 0;
  bool is_input = false;  ///< The host writes it before each step.
  bool is_kept = false;   ///< The host reads it after each step.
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

/// One layer's cache.
struct PoolShape {
  const char* format = TENON_STATE_KV_F16;
  uint32_t heads = 0;
  uint32_t head_dim = 0;
  Retention retention;
  uint32_t group = 0;  ///< Set by the graph.
};

struct Node {
  using Attributes =
      std::variant<std::monostate, tenon_embed_attributes, tenon_norm_attributes,
                   tenon_activation_attributes, tenon_rope_attributes, tenon_attention_attributes>;

  const char* op = nullptr;  ///< From the ABI, with its revision.
  std::string name;
  std::optional<uint32_t> layer;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<std::optional<WeightId>> weights;
  std::optional<PoolId> pool;

  /// The op as users write it: "attention".
  std::string_view op_name() const;

  /// The TENON_USE_ flag of the weight in `slot`.
  uint32_t weight_use(size_t slot) const;
};

/// The name of every op, without its revision.
std::span<const std::string_view> op_names();

/// A weight with its bias, if it has one.
struct Affine {
  WeightId weight = 0;
  std::optional<WeightId> bias;
};

/// A model's computation, as nodes in the order that they run. Each op checks its shapes, so
/// plugins see only well-formed nodes.
class Graph {
 public:
  Operand add_input(uint32_t columns, RowSet rows = RowSet::all);
  WeightId add_weight(Tensor tensor);
  PoolId add_pool(PoolShape shape);

  /// Makes a value readable after each step.
  void keep(ValueId value) { values_.at(value).is_kept = true; }

  /// The nodes that follow belong to this layer, or to none.
  void enter_layer(std::optional<uint32_t> layer) { layer_ = layer; }

  Operand embed(std::string_view name, WeightId table, const tenon_embed_attributes& attributes);
  Operand select_rows(std::string_view name, Operand x);
  Operand norm(std::string_view name, Operand x, Affine gain,
               const tenon_norm_attributes& attributes);
  std::vector<Operand> linear(std::string_view name, Operand x, std::span<const Affine> products);
  Operand linear(std::string_view name, Operand x, Affine product);
  Operand activation(std::string_view name, Operand x, std::optional<Operand> factor,
                     const tenon_activation_attributes& attributes);
  Operand add(std::string_view name, Operand a, Operand b);
  Operand rope(std::string_view name, Operand x, WeightId frequencies,
               const tenon_rope_attributes& attributes);
  void kv_write(std::string_view name, Operand keys, Operand values, PoolId pool);
  Operand attention(std::string_view name, Operand queries, PoolId pool,
                    const tenon_attention_attributes& attributes,
                    std::optional<WeightId> sinks = {});

  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Value> values() const { return values_; }
  std::span<const Tensor> weights() const { return weights_; }
  std::span<const PoolShape> pools() const { return pools_; }
  std::span<const Retention> page_groups() const { return page_groups_; }

 private:
  Node start(const char* op, std::string_view name, std::vector<Operand> inputs) const;
  Operand finish(Node node, RowSet rows, uint32_t columns);
  Operand add_value(RowSet rows, uint32_t columns);
  RowSet rows_of(Operand operand) const { return values_.at(operand.value).rows; }
  bool is_vector(std::optional<WeightId> weight, uint32_t columns) const;

  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::vector<Tensor> weights_;
  std::vector<PoolShape> pools_;
  std::vector<Retention> page_groups_;
  std::optional<uint32_t> layer_;
};

}  // namespace tenon
