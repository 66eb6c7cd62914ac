#include "core/conformance/divergence.hpp"

#include "core/conformance/generators.hpp"
#include "core/conformance/synthetic_model.hpp"
#include "core/models/families.hpp"
#include "tests/core/conformance/kit_testing.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const std::vector<TokenId> tokens{5, 130, 0, 77, 12, 12, 98, 41, 3};

Checkpoint made_up(std::string_view family, uint32_t feed_forward = 256) {
  conformance::Random random(1, family);
  return conformance::make_checkpoint({family, {"q8_0"}, 4, 64, feed_forward}, random);
}

/// As in real models, one channel is huge, and the matrix that reads it all but ignores it.
Checkpoint with_outliers() {
  Checkpoint checkpoint = made_up("llama");
  Tensor& gain = checkpoint.tensors.at("layers.0.ffn_norm.weight");
  std::vector<float> gains = read_floats(gain);
  gains[0] = 200;
  gain = tensor_from_floats(gain.name, gains);
  for (const char* role : {"layers.0.gate.weight", "layers.0.up.weight"}) {
    Tensor& matrix = checkpoint.tensors.at(role);
    std::vector<std::byte> bytes(matrix.bytes());
    matrix.read(0, bytes);
    for (size_t row = 0; row < matrix.rows; ++row) bytes[row * matrix.row_bytes() + 2] = {};
    matrix = tensor_from_bytes(matrix.name, *matrix.encoding, matrix.columns, bytes);
  }
  return checkpoint;
}

/// Recurrence, an adapter, and experts that are chosen by the logits of the output rows.
Graph hybrid() {
  using namespace conformance;
  Random random(1, "hybrid");
  Scenario s = three_sequences();
  Graph& graph = s.graph;
  const Encoding& q8 = *find_encoding("q8_0");
  const WeightId table = matrix(s, q8, 131, 64, Fill::unit, random);
  const Operand x = graph.embed("embed", table, {TENON_EMBED_BY_TOKEN});
  Operand y = graph.causal_conv1d("conv", x, {vector(s, 4 * 64, 0, random)}, {4});
  const Operand keys =
      graph.norm("keys", y, {graph.add_constant(0.125F, 64)}, {TENON_NORM_RMS, 64});
  const WeightId rates = decay_rates(s, 2);
  y = graph.gated_delta("delta", {x, keys, y, x.slice(0, 2), x.slice(2, 2)}, rates, rates, {0, 1});
  y = graph.lora("lora", x, y, {{low_rank(s, 64, 4, 64, random)}});
  y = graph.select_rows("select", y);
  std::vector<Expert> experts(4);
  for (Expert& each : experts) each = expert(s, q8, q8, 64, 32, random);
  const Routing routing = graph.moe_route("route", y.slice(0, 4), {2});
  y = graph.moe_experts("experts", y, routing.experts, experts, {});
  graph.moe_combine("combine", y, routing.shares);
  return graph;
}

DivergenceReport search(const Checkpoint& checkpoint, const DeviceRef& plugin,
                        std::span<const TokenId> ids = tokens) {
  return find_divergence(build_program(checkpoint).graph(), ids, plugin,
                         {load_backend("reference")});
}

DeviceRef faulty(const BackendOptions& options) { return device_at(TENON_FAULTY_PLUGIN, options); }

std::string verdict(const DivergenceReport& report) {
  return report.first ? report.first->node + ": " + report.first->detail : "none";
}

TEST(Divergence, FindsNoneInSoundPlugins) {
  for (const std::string_view family : {"gpt2", "llama", "qwen2", "qwen3"}) {
    for (const char* plugin : {"cpu-avx2", "discrete"}) {
      const DivergenceReport report = search(made_up(family), {load_backend(plugin)});
      EXPECT_EQ(verdict(report), "none") << family << " on " << plugin;
      EXPECT_EQ(report.checked, report.nodes);
    }
  }
}

TEST(Divergence, AllowsForHonestRoundingBesideOutliers) {
  EXPECT_EQ(verdict(search(with_outliers(), {load_backend("cpu-avx2")})), "none");
  EXPECT_EQ(verdict(search(with_outliers(), faulty({{"int8_block", "256"}}))), "none");
}

TEST(Divergence, NamesAProductWhoseScaleIsHalfAPercentOff) {
  const std::string found = verdict(search(with_outliers(), faulty({{"fault", "scale"}})));
  EXPECT_TRUE(found.starts_with("layers.0.qkv: on inputs that quantize exactly")) << found;
}

TEST(Divergence, NamesTheFirstNodeAtFaultAndNoEarlierOne) {
  const DivergenceReport report = search(made_up("gpt2", 288), faulty({{"fault", "tail"}}));
  ASSERT_TRUE(report.first);
  EXPECT_EQ(report.first->node, "layers.0.down");
  EXPECT_EQ(report.first->op, "linear");
  EXPECT_LT(report.checked, report.nodes);
}

TEST(Divergence, NamesANodeThatLeavesItsOutputUnwritten) {
  const std::string found = verdict(search(made_up("qwen3"), faulty({{"fault", "unwritten"}})));
  EXPECT_TRUE(found.starts_with("layers.0.activation: ")) << found;
}

TEST(Divergence, FollowsRecurrenceAdaptersAndExperts) {
  const auto on = [](const DeviceRef& plugin) {
    return find_divergence(hybrid(), tokens, plugin, {load_backend("reference")});
  };
  const DivergenceReport sound = on({load_backend("discrete")});
  EXPECT_EQ(verdict(sound), "none");
  EXPECT_EQ(sound.checked, sound.nodes);
  EXPECT_EQ(verdict(on({load_backend("cpu-avx2")})), "none");
  EXPECT_TRUE(verdict(on(faulty({{"fault", "forgetful"}}))).starts_with("conv: row 8"));
}

TEST(Divergence, ChecksOnlyWhatThePluginAccepts) {
  EXPECT_EQ(search(made_up("llama"), faulty({{"only", "norm"}}), {tokens.data(), 1}).checked, 5U);
  EXPECT_TRUE(fails_with([] { search(made_up("llama"), faulty({{"only", ""}})); },
                         {"runs no node", "not this op"}));
}

TEST(Divergence, RejectsTokensThatTheModelCannotTake) {
  const auto run = [](const std::vector<TokenId>& ids) {
    return [ids] { search(made_up("gpt2"), {load_backend("reference")}, ids); };
  };
  EXPECT_TRUE(fails_with(run({}), {"no tokens"}));
  EXPECT_TRUE(fails_with(run({1, 131}), {"131", "vocabulary"}));
  EXPECT_TRUE(fails_with(run({-1}), {"-1", "vocabulary"}));
  EXPECT_TRUE(fails_with(run(std::vector<TokenId>(65)), {"65 tokens", "64 positions"}));
}

}  // namespace
}  // namespace tenon::testing
