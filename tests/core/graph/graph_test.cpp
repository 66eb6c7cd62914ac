#include "core/graph/graph.hpp"

#include "core/graph/costs.hpp"
#include "core/models/families.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::fails_with;

WeightId add_vector(Graph& graph, size_t size) {
  return graph.add_weight(tensor_from_floats("vector", std::vector<float>(size)));
}

WeightId add_matrix(Graph& graph, uint32_t rows, uint32_t columns, const char* name = "f32") {
  const Encoding& encoding = *find_encoding(name);
  return graph.add_weight(tensor_from_bytes(
      "matrix", encoding, columns, std::vector<std::byte>(rows * encoding.row_bytes(columns))));
}

TEST(Graph, RefusesNodesThatAreNotWellFormed) {
  Graph graph;
  const Operand x = graph.add_input(8);
  const WeightId four = add_vector(graph, 4);
  const PoolId pool = graph.add_pool({TENON_STATE_KV_F16, 3, 4});
  graph.enter_layer(2);
  EXPECT_TRUE(fails_with([&] { graph.add("sum", x, x.slice(0, 4)); }, {"layers.2.sum", "differ"}));
  EXPECT_TRUE(fails_with([&] { graph.add("sum", x, graph.select_rows("few", x)); }, {"differ"}));
  EXPECT_TRUE(fails_with([&] { graph.select_rows("few", x.slice(6, 4)); }, {"outside"}));
  EXPECT_TRUE(fails_with([&] { graph.linear("product", x, {four}); }, {"as wide as"}));
  EXPECT_TRUE(fails_with([&] { graph.norm("norm", x, {four}, {TENON_NORM_RMS, 3}); }, {"divide"}));
  EXPECT_TRUE(fails_with([&] { graph.norm("norm", x, {four}, {TENON_NORM_RMS, 8}); }, {"gain"}));
  EXPECT_TRUE(fails_with([&] { graph.rope("rope", x, four, {TENON_ROPE_HALVES, 4}); }, {"half"}));
  EXPECT_TRUE(fails_with([&] { graph.rope("rope", x, four, {TENON_ROPE_HALVES, 0}); }, {"half"}));
  EXPECT_TRUE(fails_with([&] { graph.kv_write("write", x, x, pool); }, {"fit the pool"}));
  EXPECT_TRUE(fails_with([&] { graph.attention("attend", x, pool, {2}); }, {"multiple"}));
  const PoolId sliding = graph.add_pool({TENON_STATE_KV_F16, 2, 4, {.window = 9}});
  for (const tenon_attention_attributes op :
       {tenon_attention_attributes{2}, {2, 10}, {2, 9, 1, 4}}) {
    EXPECT_TRUE(fails_with([&] { graph.attention("attend", x, sliding, op); }, {"does not keep"}));
  }
}

TEST(Graph, RefusesFactorsAndFunctionsThatDoNotFit) {
  Graph graph;
  const Operand x = graph.add_input(8);
  const auto activation = [&](tenon_activation_attributes function) {
    return [&, function] { graph.activation("f", x, {}, function); };
  };
  EXPECT_TRUE(fails_with([&] { graph.mul("mul", x, x.slice(0, 3)); }, {"equal runs"}));
  EXPECT_TRUE(fails_with([&] { graph.mul_by_vector("mul", x, add_vector(graph, 3)); }, {"factor"}));
  EXPECT_TRUE(fails_with(activation({TENON_ACTIVATION_SOFT_CAP, 0}), {"limit"}));
  EXPECT_TRUE(fails_with(activation({TENON_ACTIVATION_CLAMPED_SWIGLU, 7, 1}), {"a factor"}));
}

TEST(Graph, RefusesAdaptersThatDoNotFit) {
  Graph graph;
  const Operand x = graph.add_input(8);
  const auto lora = [&](WeightId down, WeightId up) {
    return [&, down, up] { graph.lora("lora", x, x.slice(0, 6), {{{}, LowRank{down, up}}}); };
  };
  const WeightId down = add_matrix(graph, 2, 8);
  EXPECT_TRUE(fails_with(lora(down, add_matrix(graph, 6, 3)), {"one rank"}));
  EXPECT_TRUE(fails_with(lora(down, add_matrix(graph, 8, 2)), {"to the base"}));
  EXPECT_TRUE(fails_with(lora(down, add_matrix(graph, 6, 2, "f16")), {"must be f32"}));
}

TEST(Graph, RefusesExpertsThatDoNotFit) {
  Graph graph;
  const Operand x = graph.add_input(8);
  const Expert good{
      {add_matrix(graph, 4, 8)}, Affine{add_matrix(graph, 4, 8)}, {add_matrix(graph, 8, 4)}};
  const auto beside_good = [&](Affine up) {
    return [&, up] { graph.moe_experts("moe", x, x, {{good, {good.gate, up, good.down}}}, {}); };
  };
  EXPECT_TRUE(fails_with([&] { graph.moe_route("route", x, {.ranks = 9}); }, {"at most all"}));
  EXPECT_TRUE(fails_with([&] { graph.moe_experts("moe", x, x, {}, {}); }, {"needs an expert"}));
  EXPECT_TRUE(fails_with(beside_good({add_matrix(graph, 5, 8)}), {"same width"}));
  EXPECT_TRUE(fails_with(beside_good({add_matrix(graph, 4, 8, "f16")}), {"encoding"}));
  EXPECT_TRUE(fails_with([&] { graph.moe_combine("sum", x, x.slice(0, 3)); }, {"whole result"}));
}

TEST(Graph, TakesAnArgmaxOnlyOfRowsWhoseIndicesAreExactInF32) {
  Graph graph;
  const Operand x = graph.add_input(max_argmax_columns + 1, RowSet::outputs);
  EXPECT_TRUE(fails_with([&] { graph.argmax("best", x); }, {"best", "every index"}));
  const Operand best = graph.argmax("best", x.slice(1, max_argmax_columns));
  EXPECT_EQ(best.columns, 2);
  EXPECT_EQ(graph.values()[best.value].rows, RowSet::outputs);
}

TEST(Graph, GivesEachRecurrentNodeAPoolInOneGroup) {
  Graph graph;
  const Operand x = graph.add_input(24);
  const WeightId four = add_vector(graph, 4);
  const DeltaInputs inputs{x.slice(0, 6), x.slice(6, 6), x.slice(0, 20), x.slice(0, 4),
                           x.slice(4, 4)};
  const Affine filter{add_vector(graph, 96)};
  const Operand few = graph.select_rows("few", x);
  EXPECT_TRUE(fails_with([&] { graph.causal_conv1d("conv", x, filter, {3}); }, {"each tap"}));
  EXPECT_TRUE(fails_with([&] { graph.causal_conv1d("conv", few, filter, {4}); }, {"every row"}));
  EXPECT_TRUE(
      fails_with([&] { graph.gated_delta("d", inputs, four, four, {0, 3}); }, {"multiple"}));
  EXPECT_TRUE(fails_with([&] { graph.gated_delta("d", inputs, four, four, {0, 4}); }, {"whole"}));

  graph.causal_conv1d("conv", x, filter, {4});
  graph.gated_delta("delta", inputs, four, four, {TENON_HEADS_GROUPED, 2});
  ASSERT_EQ(graph.pools().size(), 2U);
  EXPECT_EQ(graph.pools()[0].heads * graph.pools()[0].head_dim, 3U * 24);
  EXPECT_EQ(graph.pools()[1].heads * graph.pools()[1].head_dim, 4U * 3 * 5);
  ASSERT_EQ(graph.page_groups().size(), 1U);
  EXPECT_TRUE(graph.page_groups()[0].recurrent);
}

TEST(Ops, GiveTheNodesOfAMixtureTheirTraits) {
  Graph graph;
  const Operand x = graph.add_input(8);
  const Expert expert{
      {add_matrix(graph, 4, 8)}, Affine{add_matrix(graph, 4, 8)}, {add_matrix(graph, 8, 4)}};
  const Operand logits = graph.linear("router", x, {add_matrix(graph, 3, 8)});
  const Routing routing = graph.moe_route("route", logits, {2});
  graph.moe_experts("moe", x, routing.experts, {{expert, expert}}, {}, {{1, 2}});

  const Node& linear = graph.nodes()[0];
  const Node& router = graph.nodes()[1];
  const Node& experts = graph.nodes()[2];
  EXPECT_TRUE(linear.op->is_matmul() && !linear.has_experts());
  EXPECT_TRUE(router.is_router() && !router.op->is_matmul());
  EXPECT_TRUE(experts.has_experts() && experts.op->is_matmul());
  EXPECT_EQ(router.top_k_ids().value, routing.experts.value);
  EXPECT_EQ(experts.top_k_ids().value, routing.experts.value);
  EXPECT_EQ(experts.weight_use(expert_down_slot), TENON_USE_PRODUCT);
  EXPECT_EQ(experts.weight_use(expert_down_slot + 1), TENON_USE_VECTOR);

  // Both rows choose expert 2, and expert 0, which the node does not hold.
  const Work work = work_of(graph, experts, {.row_count = 2}, 0, {{2.0F, 0.0F, 0.0F, 2.0F}});
  EXPECT_EQ(work.bytes, sizeof(float) * 3 * 32);
  EXPECT_EQ(work.multiply_adds, 2U * 3 * 32);
}

TEST(Families, NameWhatIsWrongWithACheckpoint) {
  const Checkpoint good = testing::tiny_checkpoint("q8_0");
  const auto after = [&](auto change) {
    return [&good, change] {
      Checkpoint changed = good;
      change(changed);
      build_program(changed);
    };
  };
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.family = "mamba"; }),
                         {"'mamba'", "llama, olmoe"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.tensors.erase("layers.1.up.weight"); }),
                         {"tiny", "layers.1.up.weight"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.feed_forward = 512; }),
                         {"layers.0.gate", "256 x 256", "512 x 256"}));
  EXPECT_TRUE(
      fails_with(after([](Checkpoint& c) { c.config.layers = 1; }), {"no use", "layers.1"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.family = "llama"; }), {"key_norm"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.family = "qwen2"; }), {"query.bias"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.kv_heads = 3; }), {"3 key heads"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.rope.dimensions = 128; }),
                         {"tiny: its sizes", "query_rope"}));
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.rope.theta = 0; }), {"frequency"}));
}

TEST(Families, StoreATiedEmbeddingOnce) {
  const Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  const Graph graph = build_program(checkpoint).graph();
  EXPECT_EQ(graph.nodes().front().weights[0], graph.nodes().back().weights[0]);
  EXPECT_EQ(graph.weights().size(), checkpoint.tensors.size() + 1);  // And RoPE's frequencies.
}

}  // namespace
}  // namespace tenon
