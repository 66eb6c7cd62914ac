// What a profile counts. How long it all takes is for the benchmarks.

#include "core/runtime/profiler.hpp"

#include <algorithm>
#include <array>

#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::all_logits;
using testing::load_backend;
using testing::only_on;
using testing::random_tokens;

Profile profile_of(Model& model, std::span<const TokenId> tokens, size_t chunk) {
  model.executor().profiler().start();
  all_logits(model, tokens, chunk);
  return model.executor().profiler().stop();
}

const Profile::Line& line_of(const Profile& profile, std::string_view name) {
  const auto found = std::ranges::find_if(
      profile.lines, [&](const auto& line) { return line.op == name || line.role == name; });
  return profile.lines.at(found - profile.lines.begin());
}

const Node& first_node(const Model& model, std::string_view op) {
  return *std::ranges::find(model.executor().graph().nodes(), op, &Node::op_name);
}

TEST(Profiler, TimesEveryNodeAndChangesNoBit) {
  Model model(testing::tiny_hybrid_checkpoint(), {}, only_on(load_backend("cpu-avx2", 2)));
  const std::vector<TokenId> tokens = random_tokens(7, 1);
  const std::vector<float> expected = all_logits(model, tokens, 3);
  Profiler& profiler = model.executor().profiler();
  profiler.start();
  EXPECT_TRUE(testing::same_bits(all_logits(model, tokens, 3), expected));
  const Profile profile = profiler.stop();
  EXPECT_EQ(std::pair(profile.steps, profile.rows), (std::pair<uint64_t, uint64_t>(3, 7)));
  uint64_t in_nodes = 0;
  for (const Profile::Line& line : profile.lines) {
    EXPECT_GT(line.nanoseconds, 0) << line.op;
    in_nodes += line.nanoseconds;
  }
  EXPECT_LE(in_nodes, profile.nanoseconds);
  EXPECT_GT(line_of(profile, "gated_delta").f32_multiply_adds, 0);

  all_logits(model, tokens, 7);
  EXPECT_TRUE(testing::fails_with([&] { profiler.stop(); }, {"no profile was started"}));
  EXPECT_EQ(profile_of(model, tokens, 7).steps, 1);
}

TEST(Profiler, CountsWeightsOnceAStepAndOnlyVisiblePositions) {
  Model model(testing::tiny_checkpoint("q8_0"), {.kv_type = KvType::f16},
              only_on(load_backend("cpu-avx2")));
  const Profile profile = profile_of(model, random_tokens(60, 1), 30);

  const Profile::Line& head = line_of(profile, "head");
  EXPECT_EQ(head.encodings, "q8_0");
  EXPECT_EQ(head.bytes, 2 * 100 * 256 / 32 * 34);
  EXPECT_EQ(head.int8_multiply_adds, 60 * 100 * 256);

  // The second layer has a window of 40, which the second step's rows move over all 60 positions.
  const uint64_t seen = 60 * 61 / 2 + (40 * 41 / 2 + 20 * 40);
  const PoolShape& pool = model.executor().graph().pools()[0];
  const Profile::Line& attention = line_of(profile, "attention");
  EXPECT_EQ(attention.f32_multiply_adds,
            2 * seen * first_node(model, "attention").inputs[0].columns);
  EXPECT_EQ(attention.bytes, 2 * (30 + 60) * 2 * pool.heads * pool.head_dim * sizeof(uint16_t));
}

TEST(Profiler, CountsOnlyTheExpertsThatWereChosen) {
  Model model(testing::tiny_moe_checkpoint(), {}, only_on(load_backend("cpu-avx2", 2)));
  const Graph& graph = model.executor().graph();
  const Tensor& gate = graph.weights()[*first_node(model, "moe_experts").weights[0]];
  const uint64_t chosen = uint64_t{2} * 2 * 3 * gate.rows * gate.columns;  // In both layers.

  // Rows that are all alike choose the same two of the six.
  for (const size_t rows : {1, 5}) {
    const Profile profile = profile_of(model, std::vector<TokenId>(rows, 7), rows);
    EXPECT_EQ(line_of(profile, "moe_experts").bytes, chosen * sizeof(float));
    EXPECT_EQ(line_of(profile, "moe_experts").f32_multiply_adds, chosen * rows);
  }
  const Profile varied = profile_of(model, random_tokens(100, 1), 100);
  EXPECT_EQ(line_of(varied, "moe_experts").bytes, 3 * chosen * sizeof(float));
}

TEST(Profiler, GivesOneLineToADeviceThatCannotTimeItsNodes) {
  tenon_backend table = testing::plugin_table("reference");
  tenon_plan_calls calls = *table.plan;
  table.plan = &calls;
  const auto refuses = [](tenon_plan*, uint64_t*, tenon_message*) -> tenon_code {
    return TENON_CODE_UNSUPPORTED;
  };
  for (const auto time_nodes : std::array<decltype(calls.time_nodes), 2>{nullptr, refuses}) {
    calls.time_nodes = time_nodes;
    Model model(testing::tiny_checkpoint(), {},
                only_on(std::make_shared<Backend>(table, std::make_shared<ThreadPool>(1), Log{})));
    const Profile profile = profile_of(model, random_tokens(1, 1), 1);
    ASSERT_EQ(profile.lines.size(), 1);
    EXPECT_EQ(profile.lines[0].op, "segment");
    EXPECT_GT(profile.lines[0].nanoseconds, 0);
    EXPECT_GT(profile.lines[0].f32_multiply_adds, 0);
  }
}

}  // namespace
}  // namespace tenon
