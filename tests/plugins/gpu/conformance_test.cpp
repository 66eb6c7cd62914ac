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

/// The portable kernels give the same bits on every target, and so do the tensor-core kernels.
TEST_P(Conformance, TinyModelsMatchTheReferenceAndEachOtherTargetOfTheirKind) {
  static std::map<std::pair<bool, std::string>, std::vector<float>> first_logits;
  const bool uses_mma = GetParam().sm >= 80;
  for (const Parity& parity : measure_parity(start(GetParam()), {load_backend("reference", 2)})) {
    EXPECT_LE(parity.error, parity.limit) << parity.model;
    EXPECT_TRUE(parity.is_invariant) << parity.model;
    const auto& first =
        first_logits.try_emplace({uses_mma, parity.model}, parity.logits).first->second;
    EXPECT_TRUE(same_bits(parity.logits, first)) << parity.model;
    std::printf("%s: %.1e\n", parity.model.c_str(), parity.error);
  }
}

TEST_P(WholeKit, PassesAndRefusesOnlyWhatTheManualLists) {
  const KitReport report = run_kit(table_for(GetParam()), {.plugin_options = GetParam().options});
  EXPECT_TRUE(passes(report));
  std::set<std::string> reasons;
  size_t passed = 0;
  for (const CaseResult& result : report.cases) {
    if (result.outcome == CaseResult::Verdict::refused) reasons.insert(result.detail);
    passed += result.outcome == CaseResult::Verdict::passed ? 1 : 0;
  }
  const std::set<std::string> listed{
      "no kernel for a latent cache that is compressed or has several heads",
      "no kernel for attention/3",
      "no kernel for compress/1",
      "no kernel for groups of softmax scores, for other scores, or for given ids",
      "no kernel for indexer/1",
      "no kernel for latent attention with a selection, sinks or an earlier part",
      "no kernel for mix/1",
      "no kernel for moe_experts/3",
      "no kernel for rope/3",
      "no kernel for softmax/1",
      "no kernel for sum/1",
      "no kernel for the encoding q2_0/1",
      "no kernel for this variant of activation/1",
      "no kernel for this variant of norm/1",
      "no kernel that shows the experts' hidden rows"};
  EXPECT_EQ(reasons, listed);
  std::printf("%zu cases passed\n", passed);
}

const auto targets =
    ::testing::Values(cuda_sm75, cuda_sm80, cuda_sm90, hip_wave64, hip_wave32, metal);
INSTANTIATE_TEST_SUITE_P(, Conformance, targets, ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, WholeKit, targets, ::testing::PrintToStringParamName());

TEST_F(EmulatedGpu, CudaHasThePortableBitsWithoutTensorCoresAndOtherBitsWithAny) {
  for (const Checkpoint& checkpoint :
       {tiny_checkpoint("bf16"), tiny_moe_checkpoint("q4_k"), tiny_hybrid_checkpoint("q6_k")}) {
    const auto logits_on = [&](const Target& target) {
      Model model(checkpoint, {.step_rows = 40}, {.candidates = {{start(target)}}});
      return all_logits(model, random_tokens(42, 1), 40);
    };
    const std::vector<float> portable = logits_on(cuda_sm75);
    const std::vector<float> on_tensor_cores = logits_on(cuda_sm80);
    for (const Target& target : {hip_wave64, hip_wave32, metal}) {
      EXPECT_TRUE(same_bits(logits_on(target), portable)) << target;
    }
    EXPECT_TRUE(same_bits(logits_on(cuda_sm90), on_tensor_cores));
    EXPECT_FALSE(same_bits(on_tensor_cores, portable));
  }
}

TEST_F(EmulatedGpu, TheMinimumPrecisionKeepsOpsOffTheTensorCores) {
  using Names = std::set<std::string>;
  Names used;
  watch([&](const KernelLaunch& launch) {
    if (launch.matmul() != nullptr || launch.attention() != nullptr) used.insert(launch.name());
  });
  const auto logits = [&](const Target& target, Precision least) {
    used.clear();
    Model model(tiny_checkpoint("bf16"), {.step_rows = 16},
                {.candidates = {{start(target)}}, .min_precision = least});
    return all_logits(model, random_tokens(17, 1), 16);
  };
  const std::vector<float> portable = logits(cuda_sm75, Precision::int8);
  EXPECT_TRUE(same_bits(logits(cuda_sm90, Precision::f32), portable));
  EXPECT_EQ(used, (Names{"GemvF32", "GemmF32", "Attention"}));
  EXPECT_FALSE(same_bits(logits(cuda_sm90, Precision::f16), portable));
  EXPECT_EQ(used, (Names{"GemvF32", "GemmF32", "MmaAttention64"}));
  logits(cuda_sm90, Precision::bf16);
  EXPECT_EQ(used, (Names{"MmaGemvBf16", "WgmmaGemmBf16", "MmaAttention64"}));
}

class PlantedFault : public EmulatedGpu {
 protected:
  void plant(const std::string& kernel) {
    for (const emulator::Kernel& faulty : emulator::planted_kernels()) {
      if (faulty.name == kernel) machine.planted = {faulty};
    }
  }

  /// What the kit says of those cases with the kernel's faulty copy. They pass with the real one.
  std::string verdict(const std::string& kernel, const std::string& cases,
                      const Target& target = cuda_sm75) {
    EXPECT_TRUE(passes(run_kit(table_for(target), {.filter = cases})));
    plant(kernel);
    const ::testing::AssertionResult result = passes(run_kit(table_for(target), {.filter = cases}));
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

TEST_F(PlantedFault, AMissingWaitForAsynchronousCopies) {
  EXPECT_PRED_FORMAT2(IsSubstring, "is nan",
                      verdict("tenon_MmaGemmBf16", "linear/f16/wide", cuda_sm80));
}

/// Only on Hopper does a kernel of a graph start before the one that it follows has ended.
TEST_F(PlantedFault, AMissingAwaitOfTheInputs) {
  const auto run_on = [&](const Target& target) {
    Model model(tiny_checkpoint("q8_0"), {.step_rows = 16}, {.candidates = {{start(target)}}});
    all_logits(model, random_tokens(3, 1), 3);
  };
  EXPECT_NO_THROW(run_on(cuda_sm90));
  plant("tenon_MmaAttention64");
  EXPECT_NO_THROW(run_on(cuda_sm80));
  EXPECT_TRUE(fails_with([&] { run_on(cuda_sm90); },
                         {"tenon_MmaAttention64", "before it has awaited its inputs"}));
}

}  // namespace
}  // namespace tenon::testing
