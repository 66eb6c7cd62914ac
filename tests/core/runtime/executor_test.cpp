#include <random>

#include "core/engine/model/model.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::all_logits;
using testing::fails_with;
using testing::load_backend;
using testing::only_on;
using testing::same_bits;

class ExecutorTest : public ::testing::Test {
 protected:
  static size_t copies(const Model& model) {
    size_t count = 0;
    for (const auto& segment : model.executor().boundaries().segments) {
      count += segment.uploads.size() + segment.downloads.size();
    }
    return count;
  }

  Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  ModelOptions options{.step_rows = 8};
  std::vector<TokenId> tokens = testing::random_tokens(11, 1);
  DeviceRef reference{load_backend("reference")};
};

TEST_F(ExecutorTest, AnySplitOverMemoryDomainsGivesTheSameBits) {
  Model whole(checkpoint, options, only_on(reference.backend));
  const std::vector<float> expected = all_logits(whole, tokens, 8);
  const auto discrete = load_backend("discrete");
  const std::vector<DeviceRef> devices{
      reference, {load_backend("reference")}, {discrete, 0}, {discrete, 1}};

  std::mt19937 random(7);
  for (int trial = 0; trial < 12; ++trial) {
    PlacementPolicy policy{.candidates = {{devices[random() % 4]}}};
    for (const std::string_view op : op_names()) {
      for (const uint32_t layer : {0, 1}) {
        policy.rules.push_back({{std::string(op)}, {{layer, layer}}, {}, devices[random() % 4]});
      }
    }
    Model split(checkpoint, options, policy);
    EXPECT_TRUE(same_bits(all_logits(split, tokens, 8), expected)) << "trial " << trial;
  }
}

TEST_F(ExecutorTest, OnlyDevicesWithTheirOwnMemoryCauseCopies) {
  PlacementPolicy policy{.rules = {{.layers = {{0, 0}}, .device = reference}},
                         .candidates = {{{load_backend("cpu-avx2")}}}};
  EXPECT_EQ(copies(Model(checkpoint, options, policy)), 0);
  policy.rules[0].device = {load_backend("discrete")};
  EXPECT_EQ(copies(Model(checkpoint, options, policy)), 2);  // The residual, there and back.
}

TEST_F(ExecutorTest, ALateErrorIsReportedAndTheNextStepWorks) {
  Model model(checkpoint, options, only_on(load_backend("discrete", 1, {{"fail_on_token", "99"}})));
  const std::vector<float> before = all_logits(model, std::vector{1, 2}, 8);
  EXPECT_TRUE(fails_with([&] { all_logits(model, std::vector{1, 99}, 8); },
                         {"discrete failed to finish a step", "the device was lost"}));
  EXPECT_TRUE(same_bits(all_logits(model, std::vector{1, 2}, 8), before));
}

TEST_F(ExecutorTest, NoBadIndexReachesAPlugin) {
  Model model(checkpoint, {.context = 64, .step_rows = 8}, only_on(reference.backend));
  const auto run = [&](const std::vector<TokenId>& ids, uint32_t position,
                       const std::vector<uint32_t>& pages) {
    return
        [=, &model] { model.forward(std::vector<Chunk>{{ids, position, in_all_groups(pages)}}); };
  };
  EXPECT_TRUE(fails_with(run({100}, 0, {0}), {"token id 100", "100"}));
  EXPECT_TRUE(fails_with(run({-1}, 0, {0}), {"token id -1"}));
  EXPECT_TRUE(fails_with(run({1}, 0, {2}), {"page 2"}));
  EXPECT_TRUE(fails_with(run({1}, 32, {0}), {"1 pages"}));
  EXPECT_TRUE(fails_with(run({1}, 64, {0, 1, 1}), {"64 positions"}));
  EXPECT_TRUE(fails_with(run(tokens, 0, {0}), {"8 rows"}));
}

TEST_F(ExecutorTest, ALoadThatFailsOrIsCancelledSaysSo) {
  const PlacementPolicy policy = only_on(load_backend("cpu-avx2", 3));
  const auto cancel = [](uint64_t /*done*/, uint64_t /*total*/) { return false; };
  EXPECT_TRUE(fails_with([&] { Model(checkpoint, options, policy, {}, cancel); }, {"cancelled"}));
  checkpoint.tensors["layers.1.up.weight"].read = [](size_t, std::span<std::byte>) {
    fail(ErrorKind::io, "the disk is gone");
  };
  EXPECT_TRUE(fails_with([&] { Model(checkpoint, options, policy); }, {"the disk is gone"}));
}

TEST_F(ExecutorTest, MappedWeightsAreNeverReadAndGiveTheSameBits) {
  for (const char* backend : {"reference", "cpu-avx2"}) {
    checkpoint = testing::tiny_checkpoint("q4_k");
    const PlacementPolicy policy = only_on(load_backend(backend));
    Model packed(checkpoint, options, policy);

    uint64_t matrices = 0;
    for (auto& [role, tensor] : checkpoint.tensors) {
      if (tensor.rows == 1) continue;
      matrices += tensor.bytes();
      tensor.read = {[](size_t, std::span<std::byte>) { ADD_FAILURE() << "a matrix was read"; },
                     [whole = tensor.read] { return whole.map(); }};
    }
    Model mapped(checkpoint, {.step_rows = 8, .weights = WeightMode::mapped}, policy);
    EXPECT_EQ(mapped.executor().memory()[0].mapped, matrices);
    EXPECT_TRUE(same_bits(all_logits(mapped, tokens, 1), all_logits(packed, tokens, 8)));
  }
}

TEST_F(ExecutorTest, MappingIsTheWayOutOfTooLittleMemoryUnlessWeightsAreConverted) {
  const PlacementPolicy policy = only_on(load_backend("cpu-avx2"));
  std::string warnings;
  const Log log([&](LogLevel /*level*/, std::string_view text) { warnings += text; });
  const auto load = [&] { Model(checkpoint, options, policy, log); };
  options.memory_limit = 256 << 10;
  EXPECT_TRUE(fails_with(load, {"for weights", R"(set weights = "mapped")"}));

  options.weights = WeightMode::mapped;
  load();
  EXPECT_EQ(warnings.find("mapped"), std::string::npos) << warnings;

  for (auto& [role, tensor] : checkpoint.tensors) tensor.read = Tensor::Reader::Read(tensor.read);
  EXPECT_TRUE(fails_with(load, {"Free some, or use a smaller quantization"}));
  EXPECT_NE(warnings.find("of the weights can be mapped"), std::string::npos) << warnings;
}

TEST_F(ExecutorTest, PackedWeightsTakeTheirSizeOnDisk) {
  const Model model(checkpoint, options, only_on(load_backend("cpu-avx2")));
  uint64_t on_disk = 0;
  for (const Tensor& tensor : model.executor().graph().weights()) on_disk += tensor.bytes();
  const uint64_t padding = 12 * find_encoding("q8_0")->row_bytes(256);  // 100 rows become 112.
  EXPECT_EQ(model.executor().memory()[0].weights, on_disk + padding);
  EXPECT_EQ(model.executor().memory()[0].page[0], 2 * 128 * page_tokens * sizeof(uint16_t));
}

}  // namespace
}  // namespace tenon
