#include "core/conformance/known_answers.hpp"

#include "tests/core/conformance/kit_testing.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

void test_faulty(const BackendOptions& options) {
  run_known_answer_tests(device_at(TENON_FAULTY_PLUGIN, options));
}

TEST(KnownAnswers, AreThoseOfTheReference) {
  EXPECT_NO_THROW(run_known_answer_tests({load_backend("reference")}));
}

TEST(KnownAnswers, AreThoseOfTheCpuPlugin) {
  EXPECT_NO_THROW(run_known_answer_tests({load_backend("cpu-avx2", 2)}));
}

TEST(KnownAnswers, ReachADeviceWithItsOwnMemory) {
  EXPECT_NO_THROW(run_known_answer_tests({load_backend("discrete"), 1}));
}

TEST(KnownAnswers, CoverEachOpByItself) {
  for (const char* ops :
       {"embed", "select_rows", "norm", "linear", "activation", "add", "rope", "kv_write attention",
        "mul", "lora", "moe_route", "moe_experts", "moe_combine", "causal_conv1d", "gated_delta"}) {
    EXPECT_NO_THROW(test_faulty({{"only", ops}})) << ops;
  }
}

TEST(KnownAnswers, AllowHonestInt8) { EXPECT_NO_THROW(test_faulty({{"int8_block", "256"}})); }

TEST(KnownAnswers, NameTheOpAndEncodingThatAreWrong) {
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "scale"}}); }, {"faulty", "linear (f32)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "unwritten"}}); }, {"activation (silu)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "tie"}}); }, {"moe_route (softmax)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "forgetful"}}); }, {"causal_conv1d"}));
}

TEST(KnownAnswers, FailADeviceThatAcceptsNone) {
  EXPECT_TRUE(fails_with([] { test_faulty({{"only", ""}}); }, {"refuses every"}));
}

}  // namespace
}  // namespace tenon::testing
