#include "core/graph/costs.hpp"

#include <algorithm>
#include <vector>

namespace tenon {

/// A node, and the rows that it computes in one step.
class NodeInStep {
 public:
  uint32_t rows() const { return value().rows_in(step); }
  uint32_t position(uint32_t row) const { return step.positions[step_row(row)]; }

  uint32_t last_visible(uint32_t row, uint32_t sees_ahead) const {
    if (sees_ahead == TENON_AHEAD_NOTHING) return position(row);
    if (sees_ahead == TENON_AHEAD_SPAN) return step.span_ends[step_row(row)];
    return step.positions[step.row_offsets[sequence(row) + 1] - 1];
  }

  size_t sequence(uint32_t row) const {
    const uint32_t* ends = step.row_offsets + 1;
    return std::upper_bound(ends, ends + step.sequence_count, step_row(row)) - ends;
  }

  const Graph& graph;
  const Node& node;
  const tenon_step& step;
  uint64_t page_bytes;
  std::span<const float> top_k_ids;

 private:
  const ValueInfo& value() const {
    return graph.values()[(node.outputs.empty() ? node.inputs : node.outputs).front().value];
  }
  uint32_t step_row(uint32_t row) const {
    return value().rows == RowSet::all ? row : step.output_rows[row];
  }
};

Work work_of(const Graph& graph, const Node& node, const tenon_step& step, uint64_t page_bytes,
             std::span<const float> top_k_ids) {
  return node.op->cost({graph, node, step, page_bytes, top_k_ids});
}

namespace costs {
namespace {

/// For weights that fall into equal sets, such as experts. A set that no row uses is not read.
Work of_weight_sets(const NodeInStep& in, std::span<const uint32_t> rows_by_set) {
  Work work;
  for (size_t slot = 0; slot < in.node.weights.size(); ++slot) {
    const uint64_t rows = rows_by_set[slot / (in.node.weights.size() / rows_by_set.size())];
    if (rows == 0 || !in.node.weights[slot]) continue;
    const Tensor& weight = in.graph.weight(*in.node.weights[slot]);
    work.bytes += weight.bytes();
    if (in.node.has_matrix(slot)) work.multiply_adds += rows * weight.rows * weight.columns;
  }
  return work;
}

/// A recurrent op reads its weights, and one page of state for each sequence.
Work recurrent(const NodeInStep& in, uint64_t multiply_adds_per_row) {
  return {dense(in).bytes + in.step.sequence_count * in.page_bytes,
          in.rows() * multiply_adds_per_row};
}

/// `seen(n)` is how many of its sequence's n entries a row reads, of which the rows share the
/// reads.
template <class Seen>
Work over_entries(const NodeInStep& in, uint64_t multiply_adds_per_entry, const Seen& seen) {
  const uint32_t stride = in.graph.pool(*in.node.pool).stride;
  Work work;
  for (uint32_t row = 0; row < in.rows(); ++row) {
    const uint64_t entries = seen((in.position(row) + 1) / stride);
    work.multiply_adds += entries * multiply_adds_per_entry;
    if (row + 1 == in.rows() || in.sequence(row + 1) != in.sequence(row))
      work.bytes += entries * in.page_bytes / ((page_tokens + stride - 1) / stride);
  }
  return work;
}

}  // namespace

Work dense(const NodeInStep& in) {
  const uint32_t rows = in.rows();
  return of_weight_sets(in, {&rows, 1});
}

Work embed(const NodeInStep& in) {
  return {in.rows() * in.graph.weight(*in.node.weights[0]).row_bytes()};
}

Work lora(const NodeInStep& in) {
  std::vector<uint32_t> rows_by_adapter(in.node.weights.size() / 2);
  for (uint32_t row = 0; row < in.rows(); ++row) {
    const uint32_t adapter = in.step.adapters[in.sequence(row)];
    if (adapter > 0 && adapter <= rows_by_adapter.size()) ++rows_by_adapter[adapter - 1];
  }
  return of_weight_sets(in, rows_by_adapter);
}

Work moe_experts(const NodeInStep& in) {
  const size_t experts = in.node.expert_count();
  const auto [value, first_column, top_k] = in.node.top_k_ids();
  const size_t stride = in.graph.values()[value].columns;
  std::vector<uint32_t> rows_by_expert(experts);
  for (size_t row = 0; row < in.rows(); ++row) {
    for (size_t rank = 0; rank < top_k; ++rank) {
      if (in.top_k_ids.empty()) {
        ++rows_by_expert[(row * top_k + rank) % experts];
        continue;
      }
      const double id = in.top_k_ids[row * stride + first_column + rank];
      if (id >= 0 && id < static_cast<double>(experts)) ++rows_by_expert[static_cast<size_t>(id)];
    }
  }
  return of_weight_sets(in, rows_by_expert);
}

Work kv_write(const NodeInStep& in) { return {in.rows() * in.page_bytes / page_tokens}; }

Work attention(const NodeInStep& in) {
  const auto& op = std::get<tenon_attention_attributes>(in.node.attributes);
  uint64_t attended = 0;  // Positions, summed over the rows.
  uint64_t fetched = 0;   // Positions, each counted once for its sequence.
  for (uint32_t row = 0; row < in.rows(); ++row) {
    const uint64_t end = in.last_visible(row, op.sees_ahead) + 1;
    const uint64_t window =
        op.sees_ahead == TENON_AHEAD_SEQUENCE ? 2 * uint64_t{op.window} - 1 : op.window;
    const uint64_t visible = op.window == 0 ? end : std::min(end, window + op.leading);
    const bool continues = row > 0 && in.sequence(row) == in.sequence(row - 1);
    attended += visible;
    fetched += continues ? end - 1 - in.last_visible(row - 1, op.sees_ahead) : visible;
  }
  // Two matmuls: the queries by the keys, and the probabilities by the values.
  return {fetched * in.page_bytes / page_tokens, 2 * attended * in.node.inputs[0].columns};
}

Work latent_attention(const NodeInStep& in) {
  const auto& op = std::get<tenon_latent_attention_attributes>(in.node.attributes);
  uint32_t most = op.window != 0 ? op.window + op.leading : UINT32_MAX;
  if (op.block != 0) most = in.node.inputs[1].columns * op.block;
  return over_entries(in, in.node.inputs[0].columns + in.node.outputs[0].columns,
                      [&](uint32_t entries) { return std::min(entries, most); });
}

Work indexer(const NodeInStep& in) {
  const uint32_t top_k = in.node.outputs[0].columns;
  return over_entries(in, in.node.inputs[0].columns,
                      [&](uint32_t entries) { return entries > top_k ? entries : 0; });
}

Work compress(const NodeInStep& in) { return recurrent(in, in.node.inputs[0].columns); }

Work causal_conv1d(const NodeInStep& in) {
  const uint64_t taps = std::get<tenon_causal_conv1d_attributes>(in.node.attributes).taps;
  return recurrent(in, taps * in.node.inputs[0].columns);
}

Work gated_delta(const NodeInStep& in) {
  // Three passes over the state: reading it by the key, updating it, and reading it by the query.
  const PoolShape& state = in.graph.pool(*in.node.pool);
  return recurrent(in, uint64_t{3} * state.heads * state.head_dim);
}

Work selective_scan(const NodeInStep& in) {
  // Two passes over the state: updating it, and reading it.
  const PoolShape& state = in.graph.pool(*in.node.pool);
  return recurrent(in, uint64_t{2} * state.heads * state.head_dim);
}

}  // namespace costs
}  // namespace tenon
