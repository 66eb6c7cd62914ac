// The paths of the portable matmul that the kit's small matrices miss.

#include <array>
#include <vector>

#include "core/conformance/generators.hpp"
#include "core/conformance/harness.hpp"
#include "tests/plugins/gpu/emulated_gpu.hpp"

namespace tenon::testing {
namespace {

using namespace conformance;

/// One linear node, which multiplies its input by `copies` of a matrix with a bias.
Scenario linear(const char* encoding, uint32_t rows, uint32_t outputs, uint32_t columns,
                uint32_t copies = 1) {
  Random random(1, encoding);
  Scenario s({{rows, 0}});
  const Affine product{matrix(s, *find_encoding(encoding), outputs, columns, Fill::product, random),
                       vector(s, outputs, 0, random)};
  const Operand x = input(s, Shape::plain, columns, random);
  for (const Operand& y : s.graph.linear("linear", x, std::vector(copies, product))) s.keep(y);
  return s;
}

/// A gated MLP with biases. To keep the gate projection's result is to prevent the fusion.
Scenario mlp(const char* encoding, uint32_t rows, uint32_t width, uint32_t columns, bool is_fused) {
  Random random(1, encoding);
  Scenario s({{rows, 0}});
  const auto affine = [&](uint32_t outputs, uint32_t inputs) {
    return Affine{matrix(s, *find_encoding(encoding), outputs, inputs, Fill::product, random),
                  vector(s, outputs, 0, random)};
  };
  const Operand x = input(s, Shape::plain, columns, random);
  const std::vector<Operand> inward =
      s.graph.linear("gate_up", x, std::array{affine(width, columns), affine(width, columns)});
  if (!is_fused) s.keep(inward[0]);
  const Operand hidden = s.graph.activation("act", inward[0], inward[1], {TENON_ACTIVATION_SILU});
  s.keep(s.graph.linear("down", hidden, affine(16, width)));
  return s;
}

class PortableMatmul : public EmulatedGpu {
 protected:
  struct Run {
    std::vector<float> results;  ///< Of the last copy.
    uint64_t launches;
  };

  Run run(const Target& target, const Scenario& scenario, uint32_t step_rows) {
    const Schedule schedule = in_turn(scenario, step_rows);
    Harness harness(scenario.graph, limits_for(scenario, schedule), start(target));
    harness.load(scenario.graph.weights());
    const uint64_t before = machine.count_of("launch");
    return {harness.run(scenario, schedule).rbegin()->second.values,
            machine.count_of("launch") - before};
  }
};

/// With nine panels, the last segment has two. One copy has 44 tiles of outputs, and three have one
/// for each of the 132 processors that Metal plans for.
TEST_F(PortableMatmul, TheWholeAndTheSplitGemmGiveTheBitsOfTheGemv) {
  constexpr uint32_t rows = 5, outputs = 44 * 64, columns = 9 * 256;
  for (const char* encoding : {"q4_k", "f16"}) {
    const Scenario one = linear(encoding, rows, outputs, columns);
    const Run gemv = run(metal, one, 4);
    const Run split = run(metal, one, rows);
    const Run whole = run(metal, linear(encoding, rows, outputs, columns, 3), rows);
    EXPECT_EQ(whole.launches, gemv.launches / 2) << encoding;
    EXPECT_EQ(split.launches, whole.launches + 1) << encoding;
    EXPECT_TRUE(same_bits(split.results, gemv.results)) << encoding;
    EXPECT_TRUE(same_bits(whole.results, gemv.results)) << encoding;
  }
}

/// The width ends inside a strip or a panel. A GPU of one multiprocessor does not split K.
TEST_F(PortableMatmul, AFusedMlpGivesTheBitsOfItsParts) {
  constexpr uint32_t rows = 37;
  for (const auto& [encoding, width, columns] :
       {std::tuple{"q8_0", 288U, 256U}, {"q8_0", 96U, 768U}, {"f16", 75U, 520U}}) {
    const Run parts = run(metal, mlp(encoding, rows, width, columns, false), 4);
    const Scenario fused = mlp(encoding, rows, width, columns, true);
    EXPECT_EQ(run(metal, fused, 4).launches, parts.launches - (rows + 3) / 4) << encoding;
    for (const int processors : {1, 132}) {
      machine.settings.processors = processors;
      for (const uint32_t step_rows : {4U, rows}) {
        EXPECT_TRUE(same_bits(run(hip_wave32, fused, step_rows).results, parts.results))
            << encoding << " in steps of " << step_rows << " on " << processors;
      }
    }
  }
}

/// The encodings have groups of 32 and of 16, with and without minimums. The second tile of items
/// ends in its second fragment.
TEST_F(PortableMatmul, EachKindOfMatrixCoreGivesTheBitsOfMetalsGemv) {
  for (const char* encoding : {"q8_0", "q4_k", "q6_k", "q2_k"}) {
    const Scenario scenario = linear(encoding, 83, 75, 512);
    const std::vector<float> expected = run(metal, scenario, 4).results;
    for (const char* gfx : {"gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1030"}) {
      EXPECT_TRUE(same_bits(run({gfx, "hip", gfx}, scenario, 83).results, expected))
          << encoding << " on " << gfx;
    }
  }
}

}  // namespace
}  // namespace tenon::testing
