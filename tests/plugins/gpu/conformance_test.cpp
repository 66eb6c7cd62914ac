#include <map>
#include <set>

#include "core/conformance/known_answers.hpp"
#include "tests/emulators/gpu/planted_kernels.hpp"
#include "tests/evidence/parity.hpp"
#include "tests/plugins/gpu/emulated_gpu.hpp"

namespace tenon::testing {
namespace {

using Conformance = OnEachTarget;
using WholeKit = OnEachTarget;

/// The whole kit has the probe's tests at real sizes.
TEST_P(Conformance, PassesTheSmallTestsOfTheProbe) {
  EXPECT_NO_THROW(run_known_answer_tests(start(GetParam()), TestSizes::small));
}

TEST_P(Conformance, TinyModelsMatchTheReferenceAndEachOtherTarget) {
  static std::map<std::string, std::vector<float>> first_logits;
  for (const Parity& parity : measure_parity(start(GetParam()), {load_backend("reference", 2)})) {
    EXPECT_LE(parity.error, parity.limit) << parity.model;
    EXPECT_TRUE(parity.is_invariant) << parity.model;
    const auto& first = first_logits.try_emplace(parity.model, parity.logits).first->second;
    EXPECT_TRUE(same_bits(parity.logits, first)) << parity.model;
    std::printf("%s: %.1e\n", parity.model.c_str(), parity.error);
  }
}

TEST_P(WholeKit, PassesAndRefusesOnlyLatticesNvfp4AndCalibration) {
  const KitReport report = run_kit(table_for(GetParam()));
  EXPECT_TRUE(passes(report));
  std::set<std::string> reasons;
  size_t passed = 0;
  for (const CaseResult& result : report.cases) {
    if (result.outcome == CaseResult::Verdict::refused) reasons.insert(result.detail);
    passed += result.outcome == CaseResult::Verdict::passed ? 1 : 0;
  }
  std::set<std::string> expected{"no kernel that shows the experts' hidden rows"};
  for (const char* name :
       {"iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "nvfp4"}) {
    expected.insert(fmt::format("no kernel for the encoding {}/1", name));
  }
  EXPECT_EQ(reasons, expected);
  std::printf("%zu cases passed\n", passed);
}

const auto targets = ::testing::Values(cuda, hip_wave64, hip_wave32, metal);
INSTANTIATE_TEST_SUITE_P(, Conformance, targets, ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, WholeKit, targets, ::testing::PrintToStringParamName());

class PlantedFault : public EmulatedGpu {
 protected:
  /// What the kit says of those cases with the kernel's faulty copy. They pass with the real one.
  std::string verdict(const std::string& kernel, const std::string& cases) {
    EXPECT_TRUE(passes(run_kit(table_for(cuda), {.filter = cases})));
    for (const emulator::Kernel& faulty : emulator::planted_kernels()) {
      if (faulty.name == kernel) machine.planted = {faulty};
    }
    const ::testing::AssertionResult result = passes(run_kit(table_for(cuda), {.filter = cases}));
    return result ? "it passes" : result.message();
  }
};

using ::testing::IsSubstring;

TEST_F(PlantedFault, AMissingBarrier) {
  EXPECT_PRED_FORMAT2(IsSubstring,
                      "linear/f16/wide/chunks: ", verdict("tenon_GemvF32", "linear/f16/wide"));
}

TEST_F(PlantedFault, AReadOutOfBounds) {
  EXPECT_PRED_FORMAT2(IsSubstring, "is out of bounds", verdict("tenon_Rope", "rope/halves"));
}

TEST_F(PlantedFault, AWrongParameterSize) {
  EXPECT_PRED_FORMAT2(IsSubstring,
                      "tenon_Combine has a parameter size of 80, but 64 in the machine code",
                      verdict("tenon_Combine", "moe_combine/plain"));
}

TEST_F(PlantedFault, ADivergentShuffle) {
  EXPECT_PRED_FORMAT2(IsSubstring, "diverge at a shuffle", verdict("tenon_LoraDown", "lora/plain"));
}

}  // namespace
}  // namespace tenon::testing
