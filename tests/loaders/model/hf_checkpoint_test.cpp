#include <cmath>
#include <numeric>

#include "loaders/model/load_checkpoint.hpp"
#include "tests/loaders/gguf/gguf_bytes.hpp"
#include "tests/loaders/safetensors/safetensors_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;
using Entries = std::vector<SafetensorsEntry>;

constexpr const char* llama = R"({"model_type": "llama"})";
constexpr const char* tied = R"({"model_type": "llama", "tie_word_embeddings": true})";
constexpr const char* gpt2 = R"({"model_type": "gpt2"})";

class HfCheckpointTest : public ::testing::Test {
 protected:
  Checkpoint load(std::string_view config, const Entries& tensors) {
    folder.write("config.json", config);
    folder.write("model.safetensors", safetensors_bytes(tensors));
    const Log log([this](LogLevel, std::string_view message) { warnings += message; });
    return load_checkpoint(folder.path(), log);
  }

  auto loading(const char* config, const Entries& tensors) {
    return [this, config, tensors] { load(config, tensors); };
  }

  template <class T>
  void check_transposition(const char* type, size_t inputs, size_t outputs) {
    std::vector<T> values(inputs * outputs);
    std::iota(values.begin(), values.end(), 0);
    const std::string data(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    const std::string shape = fmt::format("{}, {}", inputs, outputs);
    const Tensor tensor =
        load(gpt2, {{"h.0.mlp.c_fc.weight", shape, data, type}}).tensors.at("layers.0.up.weight");
    ASSERT_EQ(tensor.rows, outputs);
    ASSERT_EQ(tensor.columns, inputs);
    for (const size_t first : {size_t{0}, outputs / 2, outputs - 1}) {
      std::vector<T> slab((first == 0 ? outputs : 1) * inputs);
      tensor.read(first, std::as_writable_bytes(std::span(slab)));
      for (size_t i = 0; i < slab.size(); ++i) {
        ASSERT_EQ(slab[i], values[i % inputs * outputs + first + i / inputs]);
      }
    }
  }

  TemporaryFolder folder;
  std::string warnings;
  SafetensorsEntry embedding{"model.embed_tokens.weight", "2, 1", raw(1.F, 2.F)};
  SafetensorsEntry head{"lm_head.weight", "2, 1", raw(1.F, 3.F)};
};

TEST_F(HfCheckpointTest, TransposesAnySlab) {
  check_transposition<uint32_t>("F32", 19, 7);
  check_transposition<uint32_t>("F32", 19, 1500);
  check_transposition<uint16_t>("F16", 35, 7);
  check_transposition<uint16_t>("BF16", 3, 3000);
}

TEST_F(HfCheckpointTest, TransposingLetsGoOfTheMatrixAfterItsLastRow) {
  const SafetensorsEntry matrix{"h.0.mlp.c_fc.weight", "1, 2", raw(1.F, 2.F)};
  const Tensor tensor = load(gpt2, {matrix}).tensors.at("layers.0.up.weight");
  std::vector<std::byte> row(sizeof(float));
  tensor.read(1, row);
  std::filesystem::resize_file(folder.path() / "model.safetensors", 0);
  tensor.read(0, row);
  EXPECT_TRUE(fails_with([&] { tensor.read(0, row); }, {"cut off"}));
}

TEST_F(HfCheckpointTest, WidensVectorsExactly) {
  const auto widened = [&](const char* type, auto... bits) {
    const SafetensorsEntry norm{"model.norm.weight", std::to_string(sizeof...(bits)),
                                raw(static_cast<uint16_t>(bits)...), type};
    return read_floats(load(tied, {norm}).tensors.at("final_norm.weight"));
  };
  EXPECT_EQ(widened("F16", 0x3C00, 0xC100, 0x7BFF, 0x0001, 0x83FF, 0x7C00),
            (std::vector{1.F, -2.5F, 65504.F, 0x1p-24F, -1023 * 0x1p-24F, INFINITY}));
  EXPECT_EQ(widened("BF16", 0x3F80, 0xC020), (std::vector{1.F, -2.5F}));
  EXPECT_TRUE(std::isnan(widened("F16", 0x7E00)[0]));
}

TEST_F(HfCheckpointTest, AReadCannotLeaveItsTensor) {
  const Tensor tensor = load(llama, {embedding, head}).tensors.at("token_embedding.weight");
  std::vector<std::byte> out(8);
  EXPECT_TRUE(fails_with([&] { tensor.read(1, out); }, {"embed_tokens"}));
}

TEST_F(HfCheckpointTest, TiesAsTransformersDoes) {
  const SafetensorsEntry copy{head.name, head.shape, embedding.data};
  for (const Entries& tensors : {Entries{embedding}, Entries{embedding, copy}, Entries{copy}}) {
    const Checkpoint checkpoint = load(tied, tensors);
    ASSERT_EQ(checkpoint.tensors.size(), 1);
    EXPECT_EQ(read_floats(checkpoint.tensors.at("token_embedding.weight")),
              (std::vector{1.F, 2.F}));
  }
  EXPECT_EQ(warnings, "");
  EXPECT_TRUE(load(tied, {embedding, head}).tensors.contains("head.weight"));
  EXPECT_NE(warnings.find("lm_head.weight differs"), std::string::npos);
  EXPECT_TRUE(fails_with(loading(llama, {embedding}), {"lacks lm_head.weight"}));
}

TEST_F(HfCheckpointTest, DropsSpareTensorsOfAnyType) {
  const Checkpoint checkpoint =
      load(R"({"model_type": "llava", "text_config": {"model_type": "llama"}})",
           {{"model.language_model.layers.12.mlp.up_proj.weight", "1, 1", raw(1.F)},
            {"model.language_model.layers.0.self_attn.rotary_emb.inv_freq", "1", raw(1.F)},
            {"model.vision_tower.embeddings.position_ids", "1, 1, 1", raw(0.0), "I64"}});
  ASSERT_EQ(checkpoint.tensors.size(), 1);
  EXPECT_EQ(checkpoint.tensors.begin()->first, "layers.12.up.weight");
}

TEST_F(HfCheckpointTest, NamesTheTensorsThatItCannotUse) {
  EXPECT_TRUE(fails_with(loading(tied, {{"score.weight", "1", raw(1.F)}}), {"score.weight"}));
  EXPECT_TRUE(fails_with(loading(tied, {embedding, {"embed_tokens.weight", "1, 1", raw(1.F)}}),
                         {"the same weight"}));
  EXPECT_TRUE(fails_with(
      loading(tied, {{"norm.weight", "1", raw(1.0), "F64"}, {head.name, "1, 1", "x", "F8_E5M2"}}),
      {"F64 (norm.weight), F8_E5M2 (lm_head.weight)"}));
  EXPECT_TRUE(fails_with(loading(tied, {{head.name, "1, 1, 1", raw(1.F)}}), {"or a matrix"}));
  EXPECT_TRUE(fails_with(loading(tied, {{head.name, "4, 0", ""}}), {"out of range"}));
  EXPECT_TRUE(fails_with(loading(tied, {{head.name, "9, 256", "x", "Q4_K"}}), {"does not match"}));
}

TEST_F(HfCheckpointTest, BiasesMustBeThoseOfTheConfig) {
  const SafetensorsEntry weight{"model.layers.1.mlp.up_proj.weight", "1, 1", raw(1.F)};
  const SafetensorsEntry bias{"model.layers.1.mlp.up_proj.bias", "1", raw(1.F)};
  EXPECT_TRUE(fails_with(loading(tied, {weight, bias}), {"mlp_bias is false", "has a bias"}));
  EXPECT_TRUE(fails_with(loading(R"({"model_type": "llama", "mlp_bias": true})", {head, weight}),
                         {"mlp_bias is true", "has no bias"}));
}

TEST_F(HfCheckpointTest, AWrongPathSaysWhichToGive) {
  EXPECT_TRUE(fails_with([&] { load_checkpoint(folder.path(), {}); }, {"has no config.json"}));
  EXPECT_TRUE(fails_with([&] { load_checkpoint(folder.write("model.safetensors", ""), {}); },
                         {"give the folder"}));
}

}  // namespace
}  // namespace tenon
