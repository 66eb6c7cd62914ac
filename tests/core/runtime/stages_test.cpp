// A program of two stages that share a matrix: a tower that is given rows, and a text stage.

#include <numeric>

#include "core/runtime/executor.hpp"
#include "core/runtime/profiler.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using testing::fails_with;
using Floats = std::vector<float>;

constexpr StageId tower = 0;
constexpr StageId text = 1;
constexpr tenon_limits limits{sizeof(tenon_limits), 4, 1, 4, 4};

/// Rows (1, 2) and (3, 4).
Tensor small_matrix() {
  const Floats values{1, 2, 3, 4};
  const std::span bytes = std::as_bytes(std::span(values));
  return tensor_from_bytes("matrix", *find_encoding("f32"), 2, {bytes.begin(), bytes.end()});
}

Program two_stages() {
  Program program("tower");
  Graph& graph = program.graph();
  const WeightId matrix = graph.add_weight(small_matrix());
  const Operand projected = graph.linear("project", program.add_input("pixels", 2), Affine{matrix});
  program.add_output("features", graph.add("double", projected, projected).value);

  program.begin_stage("text");
  const Operand embedded = graph.embed("embed", matrix, {TENON_EMBED_BY_TOKEN});
  const Operand sum = graph.add("join", embedded, program.add_input("features", 2));
  program.add_output("sum", sum.value);
  program.add_output("scores", graph.linear("head", sum, Affine{matrix}).value);
  return program;
}

Floats floats_of(const OutputRows& rows) { return {rows.values.begin(), rows.values.end()}; }

/// The device does nothing until it is waited for, so a submitted step really is in flight.
class Stages : public ::testing::Test {
 protected:
  static Executor load(Program program) {
    const auto backend = testing::load_backend("discrete", 1, {{"fail_on_token", "1"}});
    Placement placement = place(program.graph(), testing::only_on(backend), limits);
    return {std::move(program), std::move(placement), limits};
  }

  Ticket submit(StageId stage, std::string_view input, const Floats& row, TokenId token = 0) {
    const Chunk chunk{.tokens = {&token, 1}};
    const InputRows rows{input, row};
    return executor.submit(stage, {{&chunk, 1}, {&rows, 1}});
  }

  Executor executor = load(two_stages());
};

TEST_F(Stages, OneFeedsTheNextByName) {
  const Floats features = floats_of(executor.wait(submit(tower, "pixels", {1, 10}))["features"]);
  EXPECT_EQ(features, (Floats{42, 86}));
  const Outputs outputs = executor.wait(submit(text, "features", features));
  EXPECT_EQ(floats_of(outputs["sum"]), (Floats{43, 88}));
  EXPECT_EQ(floats_of(outputs["scores"]), (Floats{219, 481}));
  EXPECT_TRUE(fails_with([&] { outputs["logits"]; }, {"no output is named logits"}));
}

TEST_F(Stages, ShareTheirWeights) {
  EXPECT_EQ(executor.memory().at(0).weights, small_matrix().bytes());
}

TEST_F(Stages, AreInFlightTogetherAndAFailureGoesToItsOwnTicket) {
  const Ticket doomed = submit(text, "features", {0, 0}, 1);
  const Ticket spared = submit(tower, "pixels", {1, 0});
  EXPECT_EQ(floats_of(executor.wait(spared)["features"]), (Floats{2, 6}));
  EXPECT_TRUE(fails_with([&] { executor.wait(doomed); }, {"the device was lost"}));
  EXPECT_EQ(floats_of(executor.wait(submit(text, "features", {0, 0}))["sum"]), (Floats{1, 2}));
}

TEST_F(Stages, RefuseAMisusedTicketOrInput) {
  const Ticket ticket = submit(tower, "pixels", {1, 0});
  EXPECT_TRUE(fails_with([&] { (void)submit(tower, "pixels", {1, 0}); }, {"tower", "in flight"}));
  executor.wait(ticket);
  EXPECT_TRUE(fails_with([&] { executor.wait(ticket); }, {"ticket"}));
  EXPECT_TRUE(fails_with([&] { (void)submit(tower, "voxels", {1, 0}); }, {"input pixels"}));
  EXPECT_TRUE(fails_with([&] { (void)submit(tower, "pixels", {1}); }, {"1 rows of 2 columns"}));
}

TEST_F(Stages, AProfileCountsOnlyTheStageThatRan) {
  const auto work_of = [&](StageId stage, std::string_view input) {
    executor.profiler().start();
    executor.wait(submit(stage, input, {1, 0}));
    const Profile profile = executor.profiler().stop();
    return std::transform_reduce(profile.lines.begin(), profile.lines.end(), uint64_t{0},
                                 std::plus(), std::mem_fn(&Profile::Line::f32_multiply_adds));
  };
  EXPECT_EQ(work_of(tower, "pixels"), 4);
  EXPECT_EQ(work_of(text, "features"), 4);
}

TEST_F(Stages, MayNotReadEachOthersValues) {
  Program program = two_stages();
  const Operand features{program.stages()[tower].outputs[0].value, 0, 2};
  program.graph().add("trespass", features, features);
  EXPECT_TRUE(fails_with([&] { load(program); }, {"trespass", "stage text", "stage tower"}));
}

}  // namespace
}  // namespace tenon
