
#include "core/engine/model/plan_memory.hpp"
#include "core/support/system_memory.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::fails_with;

class ModelPlanTest : public ::testing::Test {
 protected:
  ModelPlan plan(const ModelOptions& options) {
    return plan_model(checkpoint, options, policy, log);
  }

  Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  PlacementPolicy policy = testing::only_on(testing::load_backend("cpu-avx2"));
  std::string warnings;
  Log log{[this](LogLevel /*level*/, std::string_view text) { warnings += text; }};
};

TEST_F(ModelPlanTest, ItForetellsWhatLoadingTakes) {
  const DeviceMemory planned = plan({}).memory.at(0);
  const DeviceMemory loaded = Model(checkpoint, {}, policy).executor().memory().at(0);
  EXPECT_EQ(planned.weights, loaded.weights);
  EXPECT_EQ(planned.page, loaded.page);
  EXPECT_EQ(warnings, "");
}

TEST_F(ModelPlanTest, AModelThatWillNotFitSaysSoBeforeAWeightIsRead) {
  for (auto& [role, tensor] : checkpoint.tensors) {
    tensor.read = [](size_t, std::span<std::byte>) { ADD_FAILURE() << "a weight was read"; };
  }
  EXPECT_TRUE(fails_with([&] { Model(checkpoint, {.memory_limit = 1 << 19}, policy); },
                         {"for weights", "only 512.0 KiB", "smaller quantization"}));
}

TEST_F(ModelPlanTest, OnlyAContextThatNobodyChoseIsShortenedToFit) {
  checkpoint.config.context = 1 << 20;
  const ModelPlan fitted = plan({.memory_limit = 64 << 20});
  EXPECT_LE(cache_limit(fitted.memory.at(0), fitted.page_budgets), 32 << 20);
  EXPECT_GT(cache_limit(fitted.memory.at(0), fitted.page_budgets), 29 << 20);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "not the model's 1048576",
                      std::exchange(warnings, {}));

  const ModelPlan chosen = plan({.context = 1 << 20, .memory_limit = 64 << 20});
  check_memory(chosen, log);
  EXPECT_EQ(chosen.options.context, 1 << 20);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "the cache may grow to", warnings);
}

TEST_F(ModelPlanTest, AnUnsetContextFitsTheCacheThatWasChosen) {
  EXPECT_EQ(plan({.cache_tokens = 64}).options.context, 64);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "to fit cache_tokens", warnings);
  EXPECT_EQ(plan({.cache_tokens = 256, .kv_window = 64}).options.context, 600);
}

TEST_F(ModelPlanTest, OptionsThatCannotWorkAreRefused) {
  EXPECT_TRUE(fails_with([&] { plan({.kv_first = 4}); }, {"kv_first", "kv_window"}));
  EXPECT_TRUE(fails_with([&] { plan({.cache_states = 5}); }, {"cache_states is 5", "6"}));
  EXPECT_TRUE(
      fails_with([&] { plan({.context = 600, .cache_tokens = 64}); }, {"64 tokens", "600"}));
}

TEST(SystemMemory, IsTheLeastOfTheMachinesAndTheCgroups) {
  const testing::TemporaryFolder root;
  const auto memory = [&] {
    const SystemMemory found = system_memory(root.path());
    return std::vector{found.total, found.available};
  };
  using Bytes = std::vector<uint64_t>;
  EXPECT_EQ(memory(), (Bytes{UINT64_MAX, UINT64_MAX}));
  root.write("proc/meminfo", "MemTotal:  1000 kB\nMemFree:  1 kB\nMemAvailable:  500 kB\n");
  EXPECT_EQ(memory(), (Bytes{1024000, 512000}));

  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 7000\n");
  EXPECT_EQ(memory(), (Bytes{9000, 8000}));

  root.write("sys/fs/cgroup/pod/box/memory.high", "5000\n");
  EXPECT_EQ(memory(), (Bytes{5000, 5000}));

  root.write("proc/self/cgroup", "4:memory:/elsewhere\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "cache 300\ntotal_rss 100\n");
  EXPECT_EQ(memory(), (Bytes{700, 600}));
}

}  // namespace
}  // namespace tenon
