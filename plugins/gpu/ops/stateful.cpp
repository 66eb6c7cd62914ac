// Plans the ops that write the KV cache or keep recurrent state.

#include <string>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
void plan_kv_write(Planner& p, const Node& node) {
  const tenon_operand& keys = node.inputs[0];
  const KvCache cache = node.cache();
  const uint64_t runs = product_of(cache.heads, 2, divide_up(cache.head_dim, run_columns));
  p.launch({p.rows(keys), blocks_for(runs)},
           KvWrite{p.step(keys), cache, p.floats(keys), p.floats(node.inputs[1])});
}

void plan_convolution(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const uint32_t taps = node.attributes<tenon_causal_conv1d_attributes>().taps;
  if (taps > max_taps) plugin::refuse("no kernel for over " + std::to_string(max_taps) + " taps");
  p.launch({p.sequences(), blocks_for(y.columns)},
           Convolution{p.step(y), node.pages(), taps, node.vector(0), node.vector(1),
                       p.floats(node.inputs[0]), p.floats(y)});
}

void plan_gated_delta(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const auto op = node.attributes<tenon_gated_delta_attributes>();
  if (node.inputs[1].columns / op.key_heads > max_key_dim) {
    plugin::refuse("no kernel for keys of over " + std::to_string(max_key_dim) + " dimensions");
  }
  const auto input = [&](size_t index) { return p.floats(node.inputs[index]); };
  p.launch({p.sequences(), blocks_for(product_of(y.columns, delta_lanes))},
           GatedDelta{p.step(y), node.pages(), op, node.vector(0), node.vector(1), input(0),
                      input(1), input(2), input(3), input(4), p.floats(y)});
}

void plan_selective_scan(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const uint32_t groups = node.attributes<tenon_selective_scan_attributes>().groups;
  if (node.inputs[1].columns / groups > max_key_dim) {
    plugin::refuse("no kernel for a state of over " + std::to_string(max_key_dim) + " dimensions");
  }
  const auto input = [&](size_t index) { return p.floats(node.inputs[index]); };
  p.launch({p.sequences(), blocks_for(product_of(y.columns, delta_lanes))},
           SelectiveScan{p.step(y), node.pages(), groups, node.vector(0), node.vector(1),
                         node.vector(2), input(0), input(1), input(2), input(3), p.floats(y)});
}

}  // namespace tenon::gpu
