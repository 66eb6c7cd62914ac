#include <numeric>

#include "core/models/families/qwen3_5.hpp"
#include "loaders/adapter/load_adapter.hpp"
#include "tests/loaders/safetensors/safetensors_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;
using Floats = std::vector<float>;

/// Its numbers count up from 0.
SafetensorsEntry counting(const std::string& name, size_t rows, size_t columns) {
  Floats values(rows * columns);
  std::iota(values.begin(), values.end(), 0);
  return {name,
          fmt::format("{}, {}", rows, columns),
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
}

/// In slabs that end inside heads.
Floats in_slabs(const Tensor& factor) {
  Floats values(size_t{factor.rows} * factor.columns);
  for (size_t row = 0; row < factor.rows; row += 5) {
    const size_t count = std::min<size_t>(5, factor.rows - row) * factor.columns;
    factor.read(row,
                std::as_writable_bytes(std::span(values).subspan(row * factor.columns, count)));
  }
  return values;
}

class AdapterTest : public ::testing::Test {
 protected:
  /// An adapter of rank 1 for one module of layer 0.
  Adapter::Factors load(std::string_view module, size_t outputs, size_t inputs,
                        std::string_view settings = R"("lora_alpha": 1)") {
    const std::string name = fmt::format("base_model.model.model.layers.0.{}.lora_", module);
    folder.write("adapter_config.json",
                 fmt::format(R"({{"peft_type": "LORA", "r": 1, {}}})", settings));
    folder.write("adapter_model.safetensors",
                 safetensors_bytes({counting(name + "A.weight", 1, inputs),
                                    counting(name + "B.weight", outputs, 1)}));
    return load_adapter("test", folder.path(), base).targets.begin()->second;
  }

  Checkpoint base{"base", {.family = "llama", .head_dim = 6}};
  TemporaryFolder folder;
};

TEST_F(AdapterTest, TheScaleIsFoldedIntoTheSecondFactor) {
  const auto [down, up] =
      load("mlp.up_proj", 3, 2, R"("lora_alpha": 2, "alpha_pattern": {"up_proj": 3, ".*": 5})");
  EXPECT_EQ(in_slabs(down), (Floats{0, 1}));
  EXPECT_EQ(in_slabs(up), (Floats{0, 3, 6}));
}

TEST_F(AdapterTest, RowsFollowABaseWhosePairsAreAdjacent) {
  base.config.rope.adjacent_pairs = true;
  EXPECT_EQ(in_slabs(load("self_attn.k_proj", 12, 2).up),
            (Floats{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}));
  EXPECT_EQ(in_slabs(load("self_attn.v_proj", 6, 2).up), (Floats{0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(fails_with([&] { load("self_attn.q_proj", 8, 2); }, {"8 x 2", "not whole heads"}));
}

TEST_F(AdapterTest, ValueHeadsFollowABaseThatTilesThem) {
  base.config.family = "qwen3_5";
  base.config.own<DeltaConfig>() = {.key_heads = 2, .value_heads = 6, .key_dim = 1, .value_dim = 2};
  base.config.has_gguf_head_order = true;
  EXPECT_EQ(in_slabs(load("linear_attn.in_proj_qkv", 16, 2).up),
            (Floats{0, 1, 2, 3, 4, 5, 10, 11, 6, 7, 12, 13, 8, 9, 14, 15}));
  EXPECT_EQ(in_slabs(load("linear_attn.out_proj", 2, 12).down),
            (Floats{0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11}));
  EXPECT_TRUE(fails_with([&] { load("linear_attn.in_proj_qkv", 4, 2); }, {"not whole heads"}));
}

}  // namespace
}  // namespace tenon
