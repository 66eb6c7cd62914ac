#include "core/runtime/placement.hpp"

#include <set>

#include "core/models/families.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using Names = std::set<std::string>;
using testing::fails_with;
using testing::load_backend;

class PlacementTest : public ::testing::Test {
 protected:
  Placement place_with(const PlacementPolicy& policy) {
    const Log log([this](LogLevel, std::string_view text) { warnings += text; });
    return place(graph, policy, {sizeof(tenon_limits), 8, 2, 8, 64}, log);
  }

  Names nodes_on(const Placement& placement, const DeviceRef& device) const {
    Names names;
    for (size_t node = 0; node < placement.nodes.size(); ++node) {
      if (placement.devices[placement.nodes[node].device]->ref() != device) continue;
      names.insert(graph.nodes()[node].name);
    }
    return names;
  }

  static DeviceRef refusing(const std::string& op) {
    return {load_backend("discrete", 1, {{"refuse", op}})};
  }

  Graph graph = build_program(testing::tiny_checkpoint("q8_0")).graph();
  DeviceRef cpu{load_backend("cpu-avx2")};
  DeviceRef reference{load_backend("reference")};
  std::string warnings;
};

TEST_F(PlacementTest, OneDeviceGivesOneSegment) {
  const Placement placement = place_with({.candidates = {{cpu}, {reference, true}}});
  EXPECT_EQ(placement.devices.size(), 1);
  ASSERT_EQ(placement.segments.size(), 1);
  EXPECT_EQ(placement.segments[0].end_node, graph.nodes().size());
  EXPECT_EQ(placement.nodes.front().precision, Precision::f32);
  EXPECT_EQ(placement.nodes.back().precision, Precision::int8);
}

TEST_F(PlacementTest, ARefusedNodeTakesThoseThatShareItsStateAlong) {
  const Placement placement = place_with({.candidates = {{refusing("attention/1")}, {cpu}}});
  EXPECT_EQ(nodes_on(placement, cpu), (Names{"layers.0.kv_write", "layers.0.attention",
                                             "layers.1.kv_write", "layers.1.attention"}));
  ASSERT_EQ(placement.segments.size(), 5);
  const auto& refusals = placement.nodes[placement.segments[1].first_node].refusals;
  ASSERT_EQ(refusals.size(), 1);
  EXPECT_EQ(refusals[0].device, "discrete:0");
  EXPECT_EQ(refusals[0].reason, "told to refuse attention/1");
}

TEST_F(PlacementTest, TheFirstMatchingRuleDecides) {
  const Placement placement = place_with({
      .rules = {{.ops = {"linear"}, .layers = {{0, 0}}, .device = cpu},
                {.layers = {{0, 9}}, .encodings = {find_encoding("q8_0")}, .device = reference},
                {.ops = {"attention"}, .layers = {{1, 1}}, .device = reference},
                {.encodings = {find_encoding("f32")}, .device = reference, .origin = "t.toml:9"}},
      .candidates = {{cpu}},
  });
  EXPECT_EQ(nodes_on(placement, reference),
            (Names{"layers.1.qkv", "layers.1.attention_output", "layers.1.gate_up", "layers.1.down",
                   "layers.1.kv_write", "layers.1.attention"}));
  EXPECT_EQ(warnings, "t.toml:9: this placement rule decides no node of this model");
}

TEST_F(PlacementTest, AnEncodingRuleSeesExpertsAndSkipsAbsentAdapters) {
  graph = {};
  const Encoding& half = *find_encoding("f16");
  const Affine matrix{
      graph.add_weight(tensor_from_bytes("m", half, 4, std::vector<std::byte>(32)))};
  const Operand x = graph.add_input(4);
  const Routing routing = graph.moe_route("route", x, {1});
  const Operand y =
      graph.moe_experts("experts", x, routing.experts, {{{matrix, matrix, matrix}}}, {});
  graph.lora("lora", x, y, std::vector<std::optional<LowRank>>(1));
  const DeviceRef discrete{load_backend("discrete")};
  const Placement placement = place_with(
      {.rules = {{.encodings = {&half}, .device = discrete}}, .candidates = {{reference}}});
  EXPECT_EQ(nodes_on(placement, discrete), Names{"experts"});
}

TEST_F(PlacementTest, AMinimumPrecisionMovesOnlyTheCoarseNodes) {
  PlacementPolicy policy{.candidates = {{cpu}, {reference}}, .min_precision = Precision::f16};
  EXPECT_EQ(nodes_on(place_with(policy), reference).size(), 2 * 4 + 1);
  policy.candidates.pop_back();
  EXPECT_TRUE(fails_with([&] { place_with(policy); },
                         {"no backend can run layers.0.qkv", "cpu-avx2", "int8", "f16"}));
}

TEST_F(PlacementTest, ARuleIsNeverQuietlyIgnored) {
  const PlacementPolicy policy{
      .rules = {{.ops = {"rope"}, .device = refusing("rope/1"), .origin = "t.toml:3"}},
      .candidates = {{cpu}}};
  EXPECT_TRUE(fails_with([&] { place_with(policy); },
                         {"t.toml:3", "layers.0.query_rope", "told to refuse"}));
}

TEST_F(PlacementTest, ABackendThatWasAskedForMustServe) {
  const DeviceRef odd{load_backend("discrete", 1, {{"precision", "fp4"}})};
  EXPECT_EQ(place_with({.candidates = {{odd}, {cpu}}}).devices.size(), 1);
  EXPECT_TRUE(fails_with([&] { place_with({.candidates = {{odd, true}, {cpu}}}); },
                         {"discrete:0 was asked for", "'fp4'"}));
}

}  // namespace
}  // namespace tenon
