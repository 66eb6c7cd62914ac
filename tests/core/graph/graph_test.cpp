#include "core/graph/graph.hpp"

#include "core/models/families.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::fails_with;

WeightId add_vector(Graph& graph, size_t size) {
  return graph.add_weight(tensor_from_floats("vector", std::vector<float>(size)));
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
}

TEST(Families, NameWhatIsWrongWithACheckpoint) {
  const Checkpoint good = testing::tiny_checkpoint("q8_0");
  const auto after = [&](auto change) {
    return [&good, change] {
      Checkpoint changed = good;
      change(changed);
      build_graph(changed);
    };
  };
  EXPECT_TRUE(fails_with(after([](Checkpoint& c) { c.config.family = "mamba"; }),
                         {"'mamba'", "llama, qwen2"}));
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
  const Graph graph = build_graph(checkpoint).graph;
  EXPECT_EQ(graph.nodes().front().weights[0], graph.nodes().back().weights[0]);
  EXPECT_EQ(graph.weights().size(), checkpoint.tensors.size() + 1);  // And RoPE's frequencies.
}

}  // namespace
}  // namespace tenon
