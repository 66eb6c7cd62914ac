#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/models/families.hpp"
#include "core/models/family.hpp"
#include "core/models/matrix.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using namespace testing;

Tensor matrix_of(std::span<const float> values, uint32_t columns) {
  const auto bytes = std::as_bytes(values);
  return tensor_from_bytes("made", f32_encoding(), columns, {bytes.begin(), bytes.end()});
}

std::vector<float> logits_of(const Checkpoint& checkpoint, uint32_t adapter = 0) {
  Model model(checkpoint, {.kv_type = KvType::f32, .step_rows = 8},
              only_on(load_backend("reference")));
  const std::vector<TokenId> tokens = random_tokens(5, 1);
  const std::vector<uint32_t> pages{0};
  const Chunk chunk{tokens, 0, in_all_groups(pages), 5, adapter};
  const std::span<const float> logits = model.forward({&chunk, 1});
  return {logits.begin(), logits.end()};
}

float largest_difference(std::span<const float> a, std::span<const float> b) {
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

Checkpoint merged(Checkpoint base, const Adapter& adapter) {
  base.tensors["head.weight"] = base.tensors.at("token_embedding.weight");
  for (const auto& [role, factors] : adapter.targets) {
    Tensor& matrix = base.tensors.at(role + ".weight");
    std::vector<float> values = read_floats(matrix);
    const std::vector<float> down = read_floats(factors.down);
    const std::vector<float> up = read_floats(factors.up);
    const size_t rank = factors.down.rows;
    for (size_t i = 0; i < up.size(); ++i) {
      const float* from = &down[i % rank * matrix.columns];
      float* to = &values[i / rank * matrix.columns];
      for (size_t column = 0; column < matrix.columns; ++column) to[column] += up[i] * from[column];
    }
    matrix = matrix_of(values, matrix.columns);
  }
  return base;
}

/// Puts the gate and up matrices of layer 0 under one role.
Checkpoint joined(Checkpoint checkpoint) {
  std::vector<float> values;
  for (const char* key : {"layers.0.gate.weight", "layers.0.up.weight"}) {
    const std::vector<float> part = read_floats(checkpoint.tensors.extract(key).mapped());
    values.insert(values.end(), part.begin(), part.end());
  }
  checkpoint.tensors["layers.0.gate_up.weight"] = matrix_of(values, 256);
  return checkpoint;
}

TEST(Adapters, GiveTheLogitsOfMergedWeightsAndLeaveTheBaseAlone) {
  for (const Checkpoint& base :
       {joined(tiny_checkpoint()), tiny_moe_checkpoint(), tiny_hybrid_checkpoint()}) {
    Checkpoint adapted = base;
    adapted.adapters = {random_adapter(base, "first", 1), random_adapter(base, "second", 2)};
    const std::vector<float> plain = logits_of(base);
    EXPECT_TRUE(same_bits(logits_of(adapted), plain));
    for (const uint32_t adapter : {1, 2}) {
      const std::vector<float> expected = logits_of(merged(base, adapted.adapters[adapter - 1]));
      EXPECT_LT(largest_difference(logits_of(adapted, adapter), expected), 1e-4);
      EXPECT_GT(largest_difference(plain, expected), 0.1);
    }
  }
}

TEST(Adapters, MayTargetThePartsOfAJoinedMatrix) {
  Checkpoint checkpoint = tiny_checkpoint();
  checkpoint.adapters = {random_adapter(checkpoint, "parts", 1)};
  auto& targets = checkpoint.adapters[0].targets;
  targets["layers.0.up"] = {matrix_of(std::vector(256, 0.1F), 256),
                            matrix_of(std::vector(256, 0.2F), 1)};
  EXPECT_TRUE(same_bits(logits_of(joined(checkpoint), 1), logits_of(checkpoint, 1)));

  targets["layers.0.gate_up"] = {targets["layers.0.up"].down, matrix_of(std::vector(512, 1.F), 1)};
  EXPECT_TRUE(fails_with([&] { build_program(joined(checkpoint)); }, {"the matrix that holds it"}));
}

TEST(Adapters, ATargetMustBeAProductOfItsShape) {
  const auto targeting = [](const char* role, size_t outputs) {
    return [=] {
      Checkpoint checkpoint = tiny_moe_checkpoint("q8_0");
      const Adapter::Factors factors{matrix_of(std::vector(256, 1.F), 256),
                                     matrix_of(std::vector(outputs, 1.F), 1)};
      checkpoint.adapters.push_back({"name", "a.gguf", {{role, factors}}});
      build_program(checkpoint);
    };
  };
  EXPECT_TRUE(fails_with(targeting("layers.0.key", 256), {"a.gguf", "do not fit layers.0.key"}));
  for (const char* role : {"layers.0.experts.up", "token_embedding", "layers.2.query"}) {
    EXPECT_TRUE(fails_with(targeting(role, 256), {"a.gguf", role, "can take an adapter"}));
  }
}

TEST(Matrix, DeinterleavingServesAnySlab) {
  std::vector<float> values(24);
  std::iota(values.begin(), values.end(), 0.F);
  const Matrix both{.weight = matrix_of(values, 1)};
  for (const uint32_t run : {1, 3, 12}) {
    for (const uint32_t which : {0, 1}) {
      std::vector<float> expected;
      for (uint32_t row = 0; row < 24; ++row) {
        if (row / run % 2 == which) expected.push_back(values[row]);
      }
      const Tensor half = both.deinterleave(which, run).weight;
      for (uint32_t first = 0; first < 12; ++first) {
        for (uint32_t count = 1; first + count <= 12; ++count) {
          EXPECT_TRUE(std::ranges::equal(read_floats(slice_rows(half, first, count)),
                                         std::span(expected).subspan(first, count)));
        }
      }
    }
  }
}

TEST(Families, NoTwoClaimOneName) {
  std::set<std::string_view> names;
  std::set<std::string_view> model_types;
  std::set<std::string_view> architectures;
  for (const ModelFamily& family : model_families()) {
    EXPECT_TRUE(names.insert(family.name).second) << family.name;
    for (const HfModelType& type : family.hf.model_types) {
      EXPECT_TRUE(model_types.insert(type.name).second) << type.name;
    }
    for (const GgufArchitecture& architecture : family.gguf.architectures) {
      EXPECT_TRUE(architectures.insert(architecture.name).second) << architecture.name;
    }
  }
}

TEST(Families, JoinedAndStackedMatricesCanStillBeMapped) {
  for (const Checkpoint& checkpoint : {joined(tiny_checkpoint()), tiny_moe_checkpoint("q8_0")}) {
    const Graph graph = build_program(checkpoint).graph();
    for (const Tensor& weight : graph.weights()) EXPECT_TRUE(weight.read.can_map()) << weight.name;
  }
}

TEST(Families, ExpertsAndDeltaNetsMustFitTheConfig) {
  const auto after = [](Checkpoint checkpoint, void (*change)(ModelConfig&)) {
    change(checkpoint.config);
    return [=] { build_program(checkpoint); };
  };
  const Checkpoint moe = tiny_moe_checkpoint("q8_0");
  EXPECT_TRUE(fails_with(after(moe, [](ModelConfig& c) { c.experts.count = 5; }), {"router"}));
  EXPECT_TRUE(fails_with(after(moe, [](ModelConfig& c) { c.experts.top_k = 7; }), {"at most all"}));
  EXPECT_TRUE(fails_with(after(moe, [](ModelConfig& c) { c.experts.width = 128; }),
                         {"experts.gate is 1536 x 256", "768 x 256"}));
  EXPECT_TRUE(fails_with(after(moe, [](ModelConfig& c) { c.experts.shared_width = 0; }),
                         {"no use for the tensor layers.0.shared"}));
  const Checkpoint hybrid = tiny_hybrid_checkpoint("q8_0");
  EXPECT_TRUE(
      fails_with(after(hybrid, [](ModelConfig& c) { c.conv_kernel = 3; }), {"delta_filter"}));
  EXPECT_TRUE(fails_with(after(hybrid, [](ModelConfig& c) { c.recurrent[0] = false; }),
                         {"layers.0.query"}));
}

}  // namespace
}  // namespace tenon
