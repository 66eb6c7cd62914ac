#include "core/conformance/known_answers.hpp"

#include <vector>

#include "core/conformance/wrong_answer.hpp"
#include "tests/core/conformance/kit_testing.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

void test_faulty(const BackendOptions& options) {
  run_known_answer_tests(device_at(TENON_FAULTY_PLUGIN, options));
}

const std::vector<std::string> each_op{
    "embed",       "select_rows",        "norm",        "linear", "activation", "add",
    "rope",        "kv_write attention", "mul",         "lora",   "moe_route",  "moe_experts",
    "moe_combine", "causal_conv1d",      "gated_delta", "argmax", "supply_rows"};

/// The fault is planted in each of the ops in turn.
void expect_caught(const std::string& fault, const std::vector<std::string>& ops,
                   std::string_view cause, BackendOptions options = {}) {
  options["fault"] = fault;
  for (const std::string& op : ops) {
    options["only"] = op;
    const std::string named = "test of " + op.substr(op.find(' ') + 1);
    EXPECT_TRUE(fails_with([&] { test_faulty(options); }, {named, cause})) << op;
  }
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
  for (const std::string& ops : each_op) {
    EXPECT_NO_THROW(test_faulty({{"only", ops}})) << ops;
  }
}

TEST(KnownAnswers, AllowHonestInt8) {
  EXPECT_NO_THROW(test_faulty({{"int8_block", "256"}, {"only", "linear"}}));
}

TEST(KnownAnswers, NameTheOpAndEncodingThatAreWrong) {
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "scale"}}); }, {"faulty", "linear (f32)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "unwritten"}}); }, {"activation (silu)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "tie"}}); }, {"moe_route (softmax)"}));
  EXPECT_TRUE(fails_with([] { test_faulty({{"fault", "forgetful"}}); }, {"causal_conv1d"}));
}

TEST(KnownAnswers, CatchAnArgmaxInAnotherOrderOrOfPartOfARow) {
  expect_caught("last_tie", {"argmax"}, "row 0 is off");
  expect_caught("lost_nan", {"argmax"}, "it has lost a NaN");
  expect_caught("late_input", {"argmax"}, "at 262400 columns");
}

TEST(KnownAnswers, CatchAFaultPast256RowsInEachOp) {
  std::vector<std::string> ops = each_op;
  std::erase(ops, "argmax");  // Its inputs hold NaN, whose loss is reported first.
  expect_caught("late_row", ops, "at 530 rows, row ");
  expect_caught("late_row", {"argmax"}, "at 530 rows, in row ");
  expect_caught("late_row", {"linear"}, "row 256 is off");
}

TEST(KnownAnswers, CatchAFaultPast4096ColumnsInEachOp) {
  std::vector<std::string> wide = each_op;
  std::erase(wide, "moe_route");  // Its outputs have a column for each rank.
  std::erase(wide, "argmax");
  expect_caught("late_column", wide, "the first wrong column is 4");
  expect_caught("late_column", {"linear"}, "at 4352 outputs");
  expect_caught("late_input", {"linear"}, "at 4352 columns");
}

TEST(KnownAnswers, CatchAFaultPast4096PositionsInEachOp) {
  expect_caught("late_position", each_op, " 4352 positions");
  expect_caught("late_position", {"embed", "rope"}, "past 4352 positions");
  expect_caught("late_position", {"kv_write attention", "causal_conv1d", "gated_delta"},
                "in a context of 4352 positions");
}

TEST(KnownAnswers, CatchAFaultOfThePrefillKernelAloneAtARealSize) {
  expect_caught("prefill_column", {"linear", "lora"}, "at 4352 outputs");
  expect_caught("prefill_position", {"kv_write attention"}, "in a context of 4352 positions");
}

TEST(KnownAnswers, CatchAFaultInALaterMatrixOrHeadOfANode) {
  expect_caught("last_matrix", {"linear"}, "(three_matrices): at 530 rows, row 256");
  expect_caught("late_head", {"norm"}, "(rms_per_head): at 530 rows, row 256");
}

void test_faulty_on_two_threads(const BackendOptions& options) {
  const auto backend = std::make_shared<Backend>(table_at(TENON_FAULTY_PLUGIN),
                                                 std::make_shared<ThreadPool>(2), Log(), options);
  run_known_answer_tests({backend});
}

TEST(KnownAnswers, CatchAFaultPast256RowsThatOneThreadDoesNotShow) {
  const BackendOptions options{{"fault", "late_thread"}, {"only", "add"}};
  EXPECT_TRUE(
      fails_with([&] { test_faulty_on_two_threads(options); }, {"on 2 threads, at 530 rows"}));
}

TEST(KnownAnswers, NameTheFirstFailureWhenLargeTestsRunInParallel) {
  const BackendOptions options{{"fault", "late_row"}, {"only", "norm add"}};
  EXPECT_TRUE(fails_with([&] { test_faulty_on_two_threads(options); },
                         {"norm (rms): at 530 rows, row 256"}));
}

TEST(KnownAnswers, CatchAFaultPast256SequencesOr65536Tokens) {
  expect_caught("late_sequence",
                {"embed", "select_rows", "rope", "kv_write attention", "lora", "causal_conv1d",
                 "gated_delta"},
                " sequences, row ");
  expect_caught("late_token", {"embed"}, "with a vocabulary of 65792");
}

TEST(KnownAnswers, CatchBitsThatDependOnTheBatchSizeInEachOp) {
  expect_caught("batch", {"linear"}, "depend on the batch size");
  expect_caught("gemm_blocking", {"linear"}, "at 4352 columns, its bits depend on the batch size");
  expect_caught("middle_batch", {"linear"}, "in one of 256");
  expect_caught("large_batch", each_op, "depend on the batch size");
}

TEST(KnownAnswers, AreAskedAtSizesThatADeviceAccepts) {
  for (BackendOptions choosy : std::vector<BackendOptions>{{{"min_columns", "512"}},
                                                           {{"min_outputs", "256"}},
                                                           {{"min_rows", "128"}},
                                                           {{"max_rows", "512"}}}) {
    SCOPED_TRACE(choosy.begin()->first);
    expect_caught("late_row", {"linear", "norm"}, "row 256 is off", choosy);
    choosy["only"] = "linear";
    EXPECT_NO_THROW(test_faulty(choosy));
  }
  expect_caught("late_column", {"linear"}, "at 4352 outputs", {{"min_columns", "512"}});
  expect_caught("late_row", {"add"}, "row 256 is off", {{"min_columns", "5000"}});
  EXPECT_NO_THROW(test_faulty({{"only", "norm add"}, {"min_columns", "4096"}}));
  EXPECT_NO_THROW(
      test_faulty({{"only", "linear"}, {"max_outputs", "4096"}, {"fault", "late_column"}}));
}

TEST(KnownAnswers, TellAWrongAnswerFromACallThatFails) {
  EXPECT_THROW(test_faulty({{"only", "activation"}, {"fault", "unwritten"}}), WrongAnswer);
  try {
    test_faulty({{"fault", "no_memory"}});
    ADD_FAILURE() << "it passed";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::out_of_memory);
  }
}

TEST(KnownAnswers, FailADeviceThatAcceptsNone) {
  EXPECT_TRUE(fails_with([] { test_faulty({{"only", ""}}); }, {"refuses every"}));
}

}  // namespace
}  // namespace tenon::testing
