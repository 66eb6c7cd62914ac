#include "core/graph/shape_rules.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/graph.hpp"
#include "core/support/error.hpp"

namespace tenon {

/// A node that is not in its graph yet, with the questions that shape rules ask about it.
class ShapeCheck {
 public:
  ShapeCheck(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  const Node* operator->() const { return &node_; }

  template <class Attributes>
  const Attributes& attributes() const {
    return std::get<Attributes>(node_.attributes);
  }

  uint32_t columns(size_t input) const { return node_.inputs[input].columns; }
  RowSet rows(size_t input = 0) const { return graph_.values()[node_.inputs[input].value].rows; }
  const Tensor& weight(size_t slot) const { return graph_.weight(node_.weights[slot].value()); }
  const PoolShape& pool() const { return graph_.pool(node_.pool.value()); }

  /// Whether the weight in `slot` is absent, or an f32 vector of that length.
  bool is_vector(size_t slot, uint64_t length) const {
    if (!node_.weights[slot]) return true;
    const Tensor& tensor = weight(slot);
    return tensor.encoding == &f32_encoding() && tensor.rows == 1 && tensor.columns == length;
  }

  void expect(bool holds, std::string_view rule) const { expect_of(node_, holds, rule); }

  /// One output, with the rows of the inputs.
  NodeShapes output(uint64_t width) const {
    expect(width <= INT32_MAX, "its output is too wide");
    return {{ValueInfo{rows(), static_cast<uint32_t>(width)}}};
  }

 private:
  const Graph& graph_;
  const Node& node_;
};

void expect_of(const Node& node, bool holds, std::string_view rule) {
  if (holds) return;
  fail(ErrorKind::invalid_argument, "node {} ({}): {}", node.name, node.op->abi_name, rule);
}

NodeShapes infer_shapes(const Graph& graph, const Node& node) {
  const ShapeCheck check(graph, node);
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const auto [value, first_column, columns] = node.inputs[index];
    check.expect(value < graph.values().size() && columns > 0 &&
                     uint64_t{first_column} + columns <= graph.values()[value].columns,
                 "an input reaches outside its value");
    check.expect(check.rows(index) == check.rows(), "its inputs differ in their rows");
  }
  return node.op->shapes(check);
}

namespace shapes {
namespace {

/// Checks the matrix in `slot` and the bias after it. Returns the columns of the result.
uint32_t matmul_columns(const ShapeCheck& node, size_t slot, uint32_t input_columns) {
  const Tensor& matrix = node.weight(slot);
  node.expect(matrix.columns == input_columns, "a matrix must be as wide as the input");
  if (node->is(TENON_OP_MOE_EXPERTS_3)) {
    node.expect(node->weights[slot + 1] &&
                    (node.is_vector(slot + 1, 1) || node.is_vector(slot + 1, matrix.rows + 1)),
                "a matrix needs a scale, which a bias may follow");
  } else {
    node.expect(node.is_vector(slot + 1, matrix.rows), "a bias must have one f32 for each output");
  }
  return matrix.rows;
}

void check_activation(const ShapeCheck& node, const tenon_activation_attributes& attributes,
                      bool gated) {
  const auto [function, limit, slope] = attributes;
  const bool is_swiglu = needs_factor(attributes);
  if (is_swiglu || function == TENON_ACTIVATION_SOFT_CAP || function == TENON_ACTIVATION_CLAMP ||
      function == TENON_ACTIVATION_SIGNED_SQRT) {
    node.expect(limit > 0 && std::isfinite(limit), "the limit must be positive and finite");
  }
  node.expect(function != TENON_ACTIVATION_CLIP || slope <= limit, "its bounds are out of order");
  node.expect(!is_swiglu || (gated && std::isfinite(slope)),
              "a clamped SwiGLU needs a factor and a finite slope");
}

NodeShapes routing(const ShapeCheck& node, uint32_t top_k) {
  const uint32_t experts = node.columns(0);
  node.expect(experts <= max_expert_ids, "there are too many experts");
  node.expect(top_k > 0 && top_k <= experts,
              "a row must choose at least one expert, and at most all");
  node.expect(node.is_vector(0, experts), "the scales must have one f32 for each expert");
  return {{ValueInfo{node.rows(), top_k}, ValueInfo{node.rows(), top_k}}};
}

void expect_kept(const ShapeCheck& node, uint32_t window, uint32_t leading) {
  const Retention& kept = node.pool().retention;
  const bool is_within = window != 0 && window <= kept.window && leading <= kept.leading;
  node.expect(kept.keeps_all() || is_within, "it sees positions that its pool does not keep");
}

/// One output, and a recurrent state of `heads` x `head_dim` floats.
NodeShapes recurrent(const ShapeCheck& node, uint32_t columns, uint32_t heads, uint64_t head_dim) {
  node.expect(node.rows() == RowSet::all, "it needs every row");
  node.expect(head_dim <= INT32_MAX / heads, "its state is too large");
  NodeShapes result = node.output(columns);
  result.state = PoolShape{
      TENON_STATE_RECURRENT_F32, heads, static_cast<uint32_t>(head_dim), {.recurrent = true}};
  return result;
}

}  // namespace

NodeShapes embed(const ShapeCheck& node) {
  return {{ValueInfo{RowSet::all, node.weight(0).columns}}};
}

NodeShapes select_rows(const ShapeCheck& node) {
  node.expect(node.rows() == RowSet::all, "the rows are selected already");
  return {{ValueInfo{RowSet::outputs, node.columns(0)}}};
}

NodeShapes argmax(const ShapeCheck& node) {
  node.expect(node.columns(0) <= max_argmax_columns, "f32 cannot hold every index of its input");
  return node.output(2);
}

NodeShapes norm(const ShapeCheck& node) {
  const uint32_t width = node.attributes<tenon_norm_attributes>().width;
  node.expect(width > 0 && node.columns(0) % width == 0, "the width must divide the row");
  node.expect(node.is_vector(0, width) && node.is_vector(1, width),
              "the gain and the bias must be f32 vectors of the norm's width");
  return node.output(node.columns(0));
}

NodeShapes linear(const ShapeCheck& node) {
  node.expect(!node->weights.empty(), "it needs a matrix");
  NodeShapes result;
  for (size_t slot = 0; slot < node->weights.size(); slot += 2) {
    result.outputs.push_back({node.rows(), matmul_columns(node, slot, node.columns(0))});
  }
  return result;
}

NodeShapes linear_by_head(const ShapeCheck& node) {
  const size_t heads = node->weights.size() / 2;
  node.expect(heads > 0 && node.columns(0) % heads == 0, "it needs a matrix for each equal run");
  const Tensor& first = node.weight(0);
  for (size_t slot = 0; slot < node->weights.size(); slot += 2) {
    node.expect(matmul_columns(node, slot, node.columns(0) / heads) == first.rows &&
                    node.weight(slot).encoding == first.encoding,
                "its matrices must agree in shape and encoding");
  }
  return node.output(heads * first.rows);
}

NodeShapes lora(const ShapeCheck& node) {
  for (size_t slot = 0; slot < node->weights.size(); slot += 2) {
    if (!node->weights[slot]) continue;
    const Tensor& down = node.weight(slot);
    const Tensor& up = node.weight(slot + 1);
    node.expect(down.encoding == &f32_encoding() && up.encoding == &f32_encoding(),
                "an adapter's matrices must be f32");
    node.expect(
        down.columns == node.columns(0) && up.columns == down.rows && up.rows == node.columns(1),
        "an adapter's matrices must lead from the input, through one rank, to the base");
  }
  return node.output(node.columns(1));
}

NodeShapes elementwise(const ShapeCheck& node) {
  node.expect(node.columns(0) == node->inputs.back().columns, "its inputs differ in width");
  return node.output(node.columns(0));
}

NodeShapes activation(const ShapeCheck& node) {
  check_activation(node, node.attributes<tenon_activation_attributes>(), node->inputs.size() == 2);
  return elementwise(node);
}

NodeShapes mul(const ShapeCheck& node) {
  const bool by_vector = !node->weights.empty();
  const uint32_t factors = by_vector ? node.weight(0).columns : node.columns(1);
  node.expect(factors > 0 && node.columns(0) % factors == 0,
              "the factors must divide the row into equal runs");
  node.expect(!by_vector || node.is_vector(0, factors), "the factor must be an f32 vector");
  return node.output(node.columns(0));
}

NodeShapes concat(const ShapeCheck& node) {
  const uint32_t runs = node.attributes<tenon_concat_attributes>().runs;
  node.expect(!node->inputs.empty(), "it needs an input");
  uint64_t columns = 0;
  for (const Operand& input : node->inputs) {
    node.expect(runs > 0 && input.columns % runs == 0, "each input must fall into its runs");
    columns += input.columns;
  }
  return node.output(columns);
}

NodeShapes sum(const ShapeCheck& node) {
  const uint32_t width = node.attributes<tenon_sum_attributes>().width;
  node.expect(width > 0 && node.columns(0) % width == 0, "the width must divide the row");
  return node.output(node.columns(0) / width);
}

NodeShapes softmax(const ShapeCheck& node) {
  const auto& op = node.attributes<tenon_softmax_attributes>();
  node.expect(op.width > 0 && node.columns(0) % op.width == 0, "the width must divide the row");
  node.expect(op.epsilon >= 0, "epsilon must not be negative");
  return node.output(node.columns(0));
}

NodeShapes mix(const ShapeCheck& node) {
  const uint32_t runs = node.attributes<tenon_mix_attributes>().runs;
  node.expect(runs > 0 && node.columns(0) % runs == 0 && node.columns(1) % runs == 0,
              "each run needs a weight in each sum");
  return node.output(uint64_t{node.columns(0) / runs} * (node.columns(1) / runs));
}

NodeShapes rope(const ShapeCheck& node) {
  const auto* strided = std::get_if<tenon_rope_3_attributes>(&node->attributes);
  node.expect(strided == nullptr || strided->stride > 0, "the stride must be positive");
  const uint32_t head_dim =
      (strided != nullptr ? strided->rope : node.attributes<tenon_rope_attributes>()).head_dim;
  const uint32_t pairs = node.weight(0).columns;
  node.expect(node.is_vector(0, pairs) && pairs <= head_dim / 2,
              "the frequencies must be an f32 vector of at most half a head");
  node.expect(node->weights.size() == 1 || node.is_vector(1, pairs),
              "it needs an axis for each frequency");
  node.expect(node.columns(0) % head_dim == 0, "the row must hold whole heads");
  return node.output(node.columns(0));
}

NodeShapes moe_route(const ShapeCheck& node) {
  return routing(node, node.attributes<tenon_moe_route_attributes>().ranks);
}

NodeShapes moe_route_2(const ShapeCheck& node) {
  const auto& op = node.attributes<tenon_moe_route_2_attributes>();
  const uint32_t experts = node.columns(0);
  node.expect(op.groups == 1 || (op.groups > 0 && experts % op.groups == 0 && experts > op.groups),
              "the experts must divide into groups of at least two");
  node.expect(op.kept_groups <= op.groups && op.ranks <= experts / op.groups * op.kept_groups,
              "the groups that are kept must hold the experts that a row chooses");
  node.expect(op.epsilon >= 0, "epsilon must not be negative");
  node.expect(node.is_vector(1, experts), "the selection bias must have one f32 for each expert");
  node.expect(node->inputs.size() == 1 || node.columns(1) == op.ranks,
              "it needs an id for each rank");
  return routing(node, op.ranks);
}

NodeShapes moe_experts(const ShapeCheck& node) {
  const uint32_t hidden_size = node.columns(0);
  const uint32_t top_k = node.columns(1);
  const size_t first = node->first_weight_slot();
  node.expect(first < node->weights.size(), "it needs an expert");
  node.expect(node->expert_count() <= max_expert_ids && top_k <= INT32_MAX / hidden_size,
              "there are too many experts");
  check_activation(node, node.attributes<tenon_moe_experts_attributes>().activation,
                   node->weights[first + 2].has_value());

  const uint32_t intermediate_size = node.weight(first).rows;
  for (size_t slot = first; slot < node->weights.size(); slot += 2) {
    if (!node->weights[slot]) continue;
    const size_t projection = slot % TENON_WEIGHTS_PER_EXPERT;
    const bool is_down = projection == expert_down_slot;
    node.expect(matmul_columns(node, slot, is_down ? intermediate_size : hidden_size) ==
                    (is_down ? hidden_size : intermediate_size),
                "each expert must lead from the input, through the same width, and back");
    node.expect(node->is(TENON_OP_MOE_EXPERTS_3) ||
                    node.weight(slot).encoding == node.weight(first + projection).encoding,
                "the experts must agree in the encoding of each matrix");
  }
  return node.output(top_k * hidden_size);
}

NodeShapes moe_combine(const ShapeCheck& node) {
  const uint32_t top_k = node.columns(1);
  node.expect(node.columns(0) % top_k == 0, "it needs one whole result for each routing weight");
  return node.output(node.columns(0) / top_k);
}

NodeShapes kv_write(const ShapeCheck& node) {
  const PoolShape& cache = node.pool();
  node.expect(node.columns(0) == node.columns(1), "its inputs differ in width");
  node.expect(node.rows() == RowSet::all, "it needs every row");
  node.expect(node.columns(0) == uint64_t{cache.heads} * cache.head_dim, "keys must fit the pool");
  return {};
}

NodeShapes attention(const ShapeCheck& node) {
  const auto& op = node.attributes<tenon_attention_attributes>();
  const PoolShape& cache = node.pool();
  node.expect(cache.heads > 0 && op.heads % cache.heads == 0,
              "the query heads must be a multiple of the key heads");
  node.expect(node.columns(0) == uint64_t{op.heads} * cache.head_dim,
              "queries must be as wide as their heads");
  expect_kept(node, op.window, op.leading);
  if (node->is(TENON_OP_ATTENTION_3)) {
    node.expect(node.columns(1) == op.heads && node.columns(2) % op.heads == 0 &&
                    op.sees_ahead == TENON_AHEAD_NOTHING,
                "it must be causal, with a sink and a run of the bias for each head");
    return node.output(node.columns(0));
  }
  if (node->weights.size() > 1 && node->weights[1]) {
    const uint32_t length = node.weight(1).columns;
    node.expect(node.is_vector(1, length) && length % op.heads == 0 && length / op.heads % 2 == 1,
                "the relative bias must have an odd number of f32 for each head");
  }
  node.expect(node.is_vector(0, op.heads), "the sinks must have one f32 for each head");
  return node.output(node.columns(0));
}

NodeShapes latent_write(const ShapeCheck& node) {
  const PoolShape& cache = node.pool();
  node.expect(node.rows() == RowSet::all, "it needs every row");
  node.expect(cache.stride > 0 && node.columns(0) == uint64_t{cache.heads} * cache.head_dim,
              "the entries must fit the pool");
  return {};
}

NodeShapes latent_attention(const ShapeCheck& node) {
  const auto& op = node.attributes<tenon_latent_attention_attributes>();
  const PoolShape& cache = node.pool();
  node.expect(op.heads > 0 && op.heads % cache.heads == 0 && node.columns(0) % op.heads == 0,
              "the queries must hold whole heads, in a multiple of the pool's");
  node.expect(
      op.value_dim > 0 && std::max(node.columns(0) / op.heads, op.value_dim) <= cache.head_dim,
      "a key and a value must each lie within an entry");
  node.expect(op.window == 0 || (cache.stride == 1 && op.block == 0),
              "a window goes with neither a stride nor a selection");
  expect_kept(node, op.window, op.leading);

  const size_t inputs = node->inputs.size();
  const bool continues = inputs > 2;
  const bool has_sinks = node->weights[0].has_value();
  node.expect((inputs % 2 == 0) == (op.block != 0), "a selection and its block go together");
  node.expect(op.block == 0 || node.columns(1) < INT32_MAX / op.block, "it selects too much");
  node.expect(cache.stride == 1 || continues || has_sinks, "its first rows would see nothing");
  node.expect(node.is_vector(0, op.heads), "the sinks must have one f32 for each head");
  NodeShapes result = node.output(uint64_t{op.heads} * op.value_dim);
  node.expect(!continues || (!has_sinks && node.columns(inputs - 2) == result.outputs[0].columns &&
                             node.columns(inputs - 1) == op.heads),
              "it can continue only from outputs like its own, and then has no sinks");
  result.outputs.push_back({node.rows(), op.heads});
  return result;
}

NodeShapes indexer(const ShapeCheck& node) {
  const PoolShape& cache = node.pool();
  const uint32_t top_k = node.attributes<tenon_indexer_attributes>().top_k;
  node.expect(cache.heads == 1 && node.columns(0) % cache.head_dim == 0,
              "each query head must fit the pool's one");
  node.expect(node->inputs.size() == 1 || node.columns(1) == node.columns(0) / cache.head_dim,
              "it needs a weight for each head");
  node.expect(top_k > 0, "it must select an entry");
  expect_kept(node, 0, 0);
  return node.output(top_k);
}

NodeShapes compress(const ShapeCheck& node) {
  const auto [stride, overlaps] = node.attributes<tenon_compress_attributes>();
  const uint32_t columns = node.columns(0);
  node.expect(overlaps <= 1 && columns == node.columns(1) && columns % (1 + overlaps) == 0,
              "the values and the gates must be as wide, and to overlap, have two halves");
  node.expect(stride > 0 && node.is_vector(0, uint64_t{stride} * columns),
              "the bias must have one f32 for each column and position of a group");
  return recurrent(node, columns / (1 + overlaps), 3, columns);
}

NodeShapes causal_conv1d(const ShapeCheck& node) {
  const uint32_t taps = node.attributes<tenon_causal_conv1d_attributes>().taps;
  const uint32_t columns = node.columns(0);
  node.expect(taps >= 2, "it needs at least two taps");
  node.expect(node.is_vector(0, uint64_t{taps} * columns),
              "the filter must be a vector of one f32 for each tap and column");
  node.expect(node.is_vector(1, columns), "a bias must have one f32 for each column");
  return recurrent(node, columns, taps - 1, columns);
}

NodeShapes gated_delta(const ShapeCheck& node) {
  const uint32_t key_heads = node.attributes<tenon_gated_delta_attributes>().key_heads;
  const uint32_t key_columns = node.columns(1);
  const uint32_t value_columns = node.columns(2);
  const uint32_t heads = node.columns(3);
  node.expect(key_heads > 0 && heads % key_heads == 0,
              "the value heads must be a multiple of the key heads");
  node.expect(node.columns(0) == key_columns && key_columns % key_heads == 0,
              "the queries and the keys must hold the same whole heads");
  node.expect(node.columns(4) == heads && value_columns % heads == 0,
              "each gate must have one column for each head of the values");
  node.expect(node.is_vector(0, heads) && node.is_vector(1, heads),
              "the rate and the bias must have one f32 for each value head");
  return recurrent(node, value_columns, heads,
                   uint64_t{key_columns / key_heads} * (value_columns / heads));
}

NodeShapes selective_scan(const ShapeCheck& node) {
  const uint32_t groups = node.attributes<tenon_selective_scan_attributes>().groups;
  const uint32_t heads = node.columns(3);
  node.expect(groups > 0 && heads % groups == 0, "the heads must be a multiple of the groups");
  node.expect(node.columns(0) % heads == 0, "dt must have one column for each head of x");
  node.expect(node.columns(1) == node.columns(2) && node.columns(1) % groups == 0,
              "B and C must hold the same whole groups");
  node.expect(node.is_vector(0, heads) && node.is_vector(1, heads) && node.is_vector(2, heads),
              "the rate, the bias and the skip must have one f32 for each head");
  return recurrent(node, node.columns(0), heads,
                   uint64_t{node.columns(1) / groups} * (node.columns(0) / heads));
}

}  // namespace shapes
}  // namespace tenon
