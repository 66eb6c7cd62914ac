#include <algorithm>
#include <set>

#include "tests/core/conformance/kit_testing.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

using Verdict = CaseResult::Verdict;
using Names = std::set<std::string>;

constexpr const char* all_ops =
    "linear embed select_rows supply_rows norm activation add mul rope concat sum softmax mix "
    "argmax kv_write attention latent_attention indexer lora moe_route moe_experts moe_combine "
    "causal_conv1d compress gated_delta selective_scan fused abi";

KitReport run_faulty(const BackendOptions& options, const std::string& filter) {
  return run_kit(table_at(TENON_FAULTY_PLUGIN), {.plugin_options = options, .filter = filter});
}

/// The names of the cases with that outcome, less the filter that they all begin with.
Names with_outcome(const KitReport& report, Verdict outcome, const std::string& filter = "") {
  Names names;
  for (const CaseResult& result : report.cases) {
    if (result.outcome == outcome) names.insert(result.name.substr(filter.size()));
  }
  return names;
}

/// Also checks that the same cases pass without the fault, and that each failure can be repeated.
Names failures_of(const std::string& fault, const std::string& filter, std::string_view says) {
  EXPECT_TRUE(passes(run_faulty({}, filter)));
  const KitReport report = run_faulty({{"fault", fault}}, filter);
  EXPECT_FALSE(report.passed());
  const auto first = std::ranges::find(report.cases, Verdict::failed, &CaseResult::outcome);
  if (first != report.cases.end()) {
    EXPECT_NE(first->detail.find(says), std::string::npos) << first->detail;
    const KitReport again = run_faulty({{"fault", fault}}, first->name);
    EXPECT_EQ(again.cases.size(), 1U);
    EXPECT_EQ(again.cases.at(0).detail, first->detail);
  }
  return with_outcome(report, Verdict::failed, filter);
}

TEST(Kit, PassesTheReference) {
  const KitReport report = run_kit(plugin_table("reference"));
  EXPECT_TRUE(passes(report));
  EXPECT_EQ(passed_ops(report), all_ops);
  EXPECT_EQ(with_outcome(report, Verdict::refused), Names{});
  EXPECT_EQ(with_outcome(report, Verdict::passed).size(), report.cases.size()) << "a name repeats";
}

TEST(Kit, PassesTheCpuPlugin) {
  const KitReport report = run_kit(plugin_table("cpu-avx2"));
  EXPECT_TRUE(passes(report));
  EXPECT_EQ(passed_ops(report), all_ops);
  EXPECT_EQ(with_outcome(report, Verdict::refused), Names{});
}

TEST(Kit, PassesADeviceWithItsOwnMemoryAndALateQueue) {
  for (const char* filter :
       {"linear/q4_k", "attention/f16/head80_window45", "select_rows", "fused/hybrid/q8_0"}) {
    EXPECT_TRUE(passes(run_kit(plugin_table("discrete"), {.device = 1, .filter = filter})));
  }
  const KitOptions shared{.plugin_options = {{"refuse", "rope/1"}}, .filter = "fused/llama/ragged"};
  EXPECT_TRUE(passes(run_kit(plugin_table("discrete"), shared)));
}

TEST(Kit, PassesHonestInt8KernelsOfEitherBlockSize) {
  for (const char* block : {"32", "256"}) {
    for (const char* filter : {"linear/q6_k", "fused/qwen3/q4_k", "fused/gpt2/q8_0"}) {
      EXPECT_TRUE(passes(run_faulty({{"int8_block", block}}, filter))) << block;
    }
  }
}

TEST(Kit, CatchesAScaleHalfAPercentOffOnlyOnExactInputs) {
  EXPECT_EQ(failures_of("scale", "linear/q4_0/", "is off by 0.005, but the limit is 1e-05"),
            (Names{"exact/accuracy", "exact_ragged/accuracy", "saturating/accuracy", "many_rows",
                   "many_columns", "many_outputs", "far_position"}));
}

TEST(Kit, CatchesADroppedTailOnlyInRaggedShapes) {
  EXPECT_EQ(failures_of("tail", "linear/f16/", "is off by"),
            (Names{"ragged/accuracy", "exact_ragged/accuracy", "many_rows", "many_outputs",
                   "far_position"}));
}

TEST(Kit, CatchesASumThatDependsOnTheBatchByItsBits) {
  EXPECT_EQ(failures_of("batch", "linear/f32/plain/", "depend on the batch size"),
            (Names{"batches", "chunks"}));
  EXPECT_EQ(failures_of("batch", "fused/llama/ragged_floats/", "depend on the batch size"),
            (Names{"batches", "chunks"}));
}

TEST(Kit, NamesTheBatchSizeEvenInACheckOfThreadsAlone) {
  EXPECT_EQ(failures_of("batch", "linear/f32/plain/threads", "depend on the batch size"),
            Names{""});
}

TEST(Kit, CatchesFaultsThatShowOnlyAtRealSizes) {
  EXPECT_EQ(failures_of("late_row", "add/", "at 530 rows, row 256"), Names{"f32/many_rows"});
  EXPECT_EQ(failures_of("late_column", "linear/q4_k/many_outputs", "column is 4096"), Names{""});
  EXPECT_EQ(failures_of("prefill_column", "linear/q6_k/many_outputs", "column is 4096"), Names{""});
  EXPECT_EQ(failures_of("late_position", "attention/q4/long_context", "4352 positions"), Names{""});
  EXPECT_EQ(failures_of("large_batch", "norm/rms/", "depend on the batch size"),
            Names{"many_rows"});
}

TEST(Kit, CatchesAReadPastTheVisibleRangeOnlyWithNanInTheCache) {
  EXPECT_EQ(failures_of("overread", "attention/f16/head16/", "nan"), Names{"spare_cache"});
}

TEST(Kit, CatchesAnUnwrittenOutput) {
  EXPECT_EQ(failures_of("unwritten", "activation/silu/plain/", "left unwritten row 48, column 0"),
            Names{"outputs"});
}

TEST(Kit, CatchesAClampThatHidesANan) {
  EXPECT_EQ(failures_of("lost_nan", "activation/gated_clamp/", "lost a NaN"),
            Names{"nan/accuracy"});
}

TEST(Kit, CatchesAnAdapterThatTouchesRowsWithoutOne) {
  EXPECT_EQ(failures_of("leaked_adapter", "lora/plain/", "not the bits of its base"),
            (Names{"accuracy", "batches", "chunks"}));
  EXPECT_EQ(failures_of("zero_adapter", "lora/plain/", "not the bits of its base"),
            Names{"accuracy"});
}

TEST(Kit, CatchesATieThatGoesToTheHigherIndex) {
  EXPECT_EQ(failures_of("tie", "moe_route/softmax/ties/", "of output 0"), Names{"accuracy"});
}

TEST(Kit, CatchesAnArgmaxInAnotherOrderOrOfPartOfARow) {
  for (const char* fixture : {"ties/", "zeros/", "ruled_out/", "infinite/", "vocabulary/ties/"}) {
    EXPECT_EQ(failures_of("last_tie", std::string("argmax/") + fixture, "column 0"),
              Names{"accuracy"});
  }
  EXPECT_EQ(failures_of("lost_nan", "argmax/nan/", "lost a NaN"), Names{"accuracy"});
  EXPECT_EQ(failures_of("late_input", "argmax/vocabulary/plain/", "column 0"), Names{"accuracy"});
}

TEST(Kit, CatchesWrongExperts) {
  EXPECT_EQ(failures_of("foreign_expert", "moe_experts/q8_0/part_of_a_layer/", "is 1, not 0"),
            Names{"accuracy"});
  EXPECT_EQ(failures_of("expert_scale", "moe_experts/q8_0/", "is off by 0.005"),
            Names{"exact/accuracy"});
}

TEST(Kit, CatchesRecurrentStateThatIsLostOrStale) {
  for (const char* fixture : {"causal_conv1d/taps2/", "gated_delta/tiled/ragged/"}) {
    const Names forgetful = failures_of("forgetful", fixture, "with all rows in one step");
    EXPECT_TRUE(forgetful.contains("chunks") && !forgetful.contains("accuracy"));
    EXPECT_EQ(failures_of("no_snapshot", fixture, "in one step"), Names{"shared_pages"});
    EXPECT_EQ(failures_of("stale_state", fixture, "nan"), Names{"spare_cache"});
    EXPECT_EQ(failures_of("table_state", fixture, "in one step"), Names{"rollback"});
  }
}

TEST(Kit, CatchesBreachesOfTheContract) {
  const std::string silu = "activation/silu/plain/";
  EXPECT_EQ(failures_of("overrun", silu, "wrote past the end"), Names{"outputs"});
  EXPECT_EQ(failures_of("threads", silu, "on one thread"), Names{"threads"});
  EXPECT_EQ(failures_of("float_mode", silu, "floating-point mode"), Names{"float_mode"});
  EXPECT_EQ(failures_of("exact_size", silu, "refuses"), Names{"struct_sizes"});
  EXPECT_EQ(failures_of("credulous", "norm/rms/plain/", "unknown constant"), Names{"unknowns"});
}

TEST(Kit, FailsAPluginThatAcceptsNothing) {
  const KitReport report = run_faulty({{"only", ""}}, "");
  EXPECT_EQ(with_outcome(report, Verdict::failed), Names{});
  EXPECT_FALSE(report.passed());
  EXPECT_EQ(report.cases.front().detail, "not this op");
  EXPECT_FALSE(KitReport().passed());
}

TEST(Kit, DrawsOtherDataFromAnotherSeed) {
  const auto detail = [](uint64_t seed) {
    const KitOptions options{{{"fault", "tail"}}, 0, "linear/f32/ragged/accuracy", seed};
    return run_kit(table_at(TENON_FAULTY_PLUGIN), options).cases.at(0).detail;
  };
  EXPECT_NE(detail(1), detail(2));
}

TEST(Kit, AnnouncesEachCase) {
  Names announced;
  const KitReport report = run_kit(
      plugin_table("reference"),
      {.filter = "add/plain", .on_start = [&](std::string_view name) { announced.emplace(name); }});
  EXPECT_EQ(announced, with_outcome(report, Verdict::passed));
}

TEST(Kit, RejectsOptionsThatNameNothing) {
  const tenon_backend& reference = plugin_table("reference");
  for (const char* filter : {"lin", "linear/q9_9", "add/plain/speed"}) {
    EXPECT_TRUE(fails_with([&] { run_kit(reference, {.filter = filter}); }, {"no case", filter}));
  }
  EXPECT_TRUE(fails_with([&] { run_kit(reference, {.device = 1}); }, {"no device 1"}));
  EXPECT_TRUE(fails_with([&] { run_kit(reference, {{{"speed", "9"}}}); }, {"speed"}));
}

}  // namespace
}  // namespace tenon::testing
