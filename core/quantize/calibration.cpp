#include "core/quantize/calibration.hpp"

#include <algorithm>
#include <set>

namespace tenon {
namespace {

/// Reads what a step has left, in which every row was an output.
class Tally {
 public:
  Tally(const Executor& executor, size_t rows, Importance& importance)
      : executor_(executor), graph_(executor.graph()), rows_(rows), importance_(importance) {}

  void add_step() {
    for (const Node& node : graph_.nodes()) {
      if (node.op->is_matmul()) node.has_experts() ? add_experts(node) : add_linear(node);
    }
  }

 private:
  std::span<const float> row_of(Operand operand, size_t row) const {
    const size_t stride = graph_.values()[operand.value].columns;
    return executor_.host_value(operand.value)
        .subspan(row * stride + operand.first_column, operand.columns);
  }

  /// The entries of the matrices in the slots [first, end). Parts of one tensor count once.
  std::set<Importance::Entry*> entries_of(const Node& node, size_t first, size_t end,
                                          size_t matrices) {
    std::set<Importance::Entry*> entries;
    for (size_t slot = first; slot < end; slot += 2) {
      if (!node.weights[slot]) continue;
      const Tensor& tensor = graph_.weights()[*node.weights[slot]];
      Importance::Entry& entry = importance_.entries[tensor.name];
      entry.counts.resize(matrices);
      entry.sums.resize(matrices * tensor.columns);
      entries.insert(&entry);
    }
    return entries;
  }

  static void add(Importance::Entry& entry, size_t matrix, std::span<const float> x) {
    entry.counts.at(matrix) += 1;
    double* sums = &entry.sums[matrix * x.size()];
    for (size_t i = 0; i < x.size(); ++i) sums[i] += double{x[i]} * x[i];
  }

  void add_linear(const Node& node) {
    // A matrix for each head is a stack in GGUF, whose importance is kept as that of experts is.
    const size_t width = graph_.weight(*node.weights[0]).columns;
    const size_t heads = node.inputs[0].columns / width;
    for (Importance::Entry* entry : entries_of(node, 0, node.weights.size(), heads)) {
      for (size_t row = 0; row < rows_; ++row) {
        for (size_t head = 0; head < heads; ++head)
          add(*entry, head, row_of(node.inputs[0], row).subspan(head * width, width));
      }
    }
  }

  void add_experts(const Node& node) {
    const size_t experts = node.expert_count();
    const std::set<Importance::Entry*> gate_and_up = entries_of(node, 0, expert_down_slot, experts);
    Importance::Entry& down =
        **entries_of(node, expert_down_slot, expert_down_slot + 1, experts).begin();
    const size_t width = down.sums.size() / experts;
    for (size_t row = 0; row < rows_; ++row) {
      const std::span<const float> top_k_ids = row_of(node.inputs[1], row);
      for (size_t rank = 0; rank < top_k_ids.size(); ++rank) {
        const auto expert = static_cast<size_t>(top_k_ids[rank]);
        for (Importance::Entry* entry : gate_and_up)
          add(*entry, expert, row_of(node.inputs[0], row));
        add(down, expert, row_of(node.outputs[1], row).subspan(rank * width, width));
      }
    }
  }

  const Executor& executor_;
  const Graph& graph_;
  size_t rows_;
  Importance& importance_;
};

}  // namespace

void keep_matmul_inputs(Graph& graph) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (!node.op->is_matmul()) continue;
    if (node.has_experts()) graph.keep(graph.expose_hidden_rows(index).value);
    for (const Operand& input : node.inputs) graph.keep(input.value);
  }
}

void collect_importance(Model& model, std::span<const TokenId> tokens, Importance& importance,
                        const std::function<void(size_t)>& on_step) {
  // A window's pages form a ring, and a recurrent state stays in one.
  std::vector<std::vector<uint32_t>> tables;
  for (const PageBudget& budget : model.page_budgets()) {
    std::vector<uint32_t>& table = tables.emplace_back(pages_for(tokens.size()));
    for (size_t page = 0; page < table.size(); ++page)
      table[page] = budget.retention.recurrent ? 0 : page % budget.reserved;
  }
  for (uint32_t first = 0; first < tokens.size();) {
    const uint32_t rows = std::min<size_t>(model.largest_chunk(), tokens.size() - first);
    Chunk chunk{.tokens = tokens.subspan(first, rows), .first_position = first, .outputs = rows};
    chunk.earlier = {tokens.first(first)};
    chunk.long_rope = tokens.size() > model.long_rope_start();
    for (size_t group = 0; group < tables.size(); ++group)
      chunk.pages[group] = std::span(tables[group]).first(pages_for(first + rows));
    model.forward({&chunk, 1});
    Tally(model.executor(), rows, importance).add_step();
    on_step(rows);
    first += rows;
  }
  ++importance.windows;
}

}  // namespace tenon
