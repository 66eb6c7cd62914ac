#include "core/conformance/known_answers.hpp"
#include "tests/core/conformance/kit_testing.hpp"

namespace tenon::testing {
namespace {

void expect_conforms(const char* path, const std::string& ops) {
  EXPECT_NO_THROW(run_known_answer_tests(device_at(path)));
  const KitReport report = run_kit(table_at(path));
  EXPECT_TRUE(passes(report));
  EXPECT_EQ(passed_ops(report), ops);
}

TEST(Templates, TheOneInCConforms) { expect_conforms(TENON_C_TEMPLATE, "add fused abi"); }

TEST(Templates, TheOneInCppConforms) {
  expect_conforms(TENON_CPP_TEMPLATE, "linear norm fused abi");
}

}  // namespace
}  // namespace tenon::testing
