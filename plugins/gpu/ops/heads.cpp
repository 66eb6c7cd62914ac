// Fuses the norms and rotations of queries, keys and values with the write to the KV cache.

#include <algorithm>
#include <vector>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

/// A value on its way through a norm and then a rotation, either of which it may lack.
struct Chain {
  const tenon_operand* input;
  const tenon_operand* output;
  const Node* norm = nullptr;
  const Node* rope = nullptr;
};

bool is_rope(const Node& node) { return node.op->plan == plan_rope; }

/// Whether the node is an RMS norm or a rotation of heads of that size.
bool works_on_heads(const Node& node, uint32_t dims) {
  if (is_rope(node)) return node.attributes<tenon_rope_attributes>().head_dim == dims;
  const auto norm = node.attributes<tenon_norm_attributes>();
  return norm.kind == TENON_NORM_RMS && norm.width == dims && node.weights[1].rows == 0;
}

auto find_chain(std::vector<Chain>& chains, const tenon_operand& input) {
  return std::ranges::find(chains, input.value,
                           [](const Chain& each) { return each.output->value; });
}

/// Adds the node to the chain that it reads, or starts one. False if it fits in neither way.
bool extend(const Planner& p, std::vector<Chain>& chains, const Node& node) {
  auto chain = find_chain(chains, node.inputs[0]);
  if (chain == chains.end()) {
    chain = chains.insert(chain, {node.inputs.data()});
  } else if (!is_rope(node) || chain->rope != nullptr ||
             !p.is_only_use(node.inputs[0], *chain->output)) {
    return false;
  }
  (is_rope(node) ? chain->rope : chain->norm) = &node;
  chain->output = node.outputs.data();
  return true;
}

/// Takes out the chain that ends in this input, or makes an empty one. Nothing if others read it.
std::optional<Chain> take_chain(const Planner& p, std::vector<Chain>& chains,
                                const tenon_operand& input) {
  const auto found = find_chain(chains, input);
  if (found == chains.end()) return Chain{&input, &input};
  if (!p.is_only_use(input, *found->output)) return std::nullopt;
  const Chain chain = *found;
  chains.erase(found);
  return chain;
}

Heads heads_of(Planner& p, const Chain& chain) {
  Heads heads{p.floats(*chain.input)};
  if (chain.norm != nullptr) {
    heads.gain = chain.norm->vector(0);
    heads.epsilon = chain.norm->attributes<tenon_norm_attributes>().epsilon;
  }
  if (chain.rope != nullptr) heads.rope = rotations_of(*chain.rope);
  return heads;
}

}  // namespace

bool plan_heads(Planner& p) {
  size_t count = 0;
  const Node* write = p.next(0);
  while (write != nullptr && (is_rope(*write) || write->op->name == TENON_OP_NORM)) {
    write = p.next(++count);
  }
  if (write == nullptr || write->op->name != TENON_OP_KV_WRITE) return false;
  const uint32_t dims = write->pool_head_dim;
  if (dims > narrow_norm) return false;

  std::vector<Chain> chains;
  for (size_t i = 0; i < count; ++i) {
    if (!works_on_heads(*p.next(i), dims) || !extend(p, chains, *p.next(i))) return false;
  }
  const std::optional<Chain> keys = take_chain(p, chains, write->inputs[0]);
  const std::optional<Chain> values = take_chain(p, chains, write->inputs[1]);
  if (!keys || !values || chains.size() != 1 || chains[0].output->rows != TENON_ROWS_ALL)
    return false;

  p.take_next(count);
  const tenon_operand& y = *chains[0].output;
  const uint64_t heads = y.columns / dims + product_of(2, write->pool_heads);
  p.launch({p.rows(y), blocks_for(product_of(heads, warp_lanes))},
           PrepareHeads{p.step(y), write->cache(), heads_of(p, chains[0]), heads_of(p, *keys),
                        heads_of(p, *values), p.floats(y)});
  return true;
}

}  // namespace tenon::gpu
