#include <cmath>

#include "loaders/model/load_checkpoint.hpp"
#include "tests/loaders/gguf/gguf_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;
using Windows = std::vector<uint32_t>;

class GgufCheckpointTest : public ::testing::Test {
 protected:
  GgufCheckpointTest() {
    bytes.keys = {
        {"general.architecture", gguf_text("llama")},
        {"llama.attention.head_count", gguf_u32(2)},
        {"llama.attention.layer_norm_rms_epsilon", gguf_f32(1e-5F)},
        {"llama.block_count", gguf_u32(3)},
        {"llama.context_length", gguf_u32(100)},
        {"llama.embedding_length", gguf_u32(8)},
        {"llama.feed_forward_length", gguf_u32(16)},
    };
    bytes.add("token_embd.weight", {1, 2}, raw(1.F, 2.F));
  }

  Checkpoint load() const { return load_checkpoint(folder.write("m-Q4_K.gguf", bytes.str()), {}); }

  /// Gives another architecture the same settings.
  void become(const std::string& architecture) {
    for (const auto& [key, value] : decltype(bytes.keys)(bytes.keys)) {
      if (key.starts_with("llama.")) bytes.keys[architecture + key.substr(key.find('.'))] = value;
    }
    bytes.keys["general.architecture"] = gguf_text(architecture);
  }

  ::testing::AssertionResult refuses(const std::string& key, const std::string& value,
                                     std::string_view fragment) {
    const GgufBytes before = bytes;
    bytes.keys[key] = value;
    if (value.empty()) bytes.keys.erase(key);
    auto result = fails_with([&] { load(); }, {"m-Q4_K.gguf", fragment});
    bytes = before;
    return result;
  }

  TemporaryFolder folder;
  GgufBytes bytes;
};

TEST_F(GgufCheckpointTest, FillsInWhatOldFilesLeaveOut) {
  const ModelConfig config = load().config;
  EXPECT_EQ(config.vocabulary, 2);
  EXPECT_EQ(config.kv_heads, 2);
  EXPECT_EQ(config.head_dim, 4);
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  EXPECT_EQ(config.rope.dimensions, 4);
  EXPECT_EQ(config.rope.theta, 10000);
  EXPECT_EQ(config.rope.scaling, RopeConfig::Scaling::none);
  EXPECT_TRUE(config.rope.adjacent_pairs);

  bytes.keys["llama.rope.scale_linear"] = gguf_f32(4);
  EXPECT_EQ(load().config.rope.scaling, RopeConfig::Scaling::linear);
  EXPECT_EQ(load().config.rope.factor, 4);
}

TEST_F(GgufCheckpointTest, RopeScalingNeedsItsFactor) {
  bytes.keys["llama.rope.scaling.type"] = gguf_text("yarn");
  EXPECT_TRUE(fails_with([&] { load(); }, {"rope.scaling.factor"}));
}

TEST_F(GgufCheckpointTest, AHeadThatEqualsTheEmbeddingIsTied) {
  bytes.add("output.weight", {1, 2}, raw(1.F, 2.F));
  EXPECT_FALSE(load().tensors.contains("head.weight"));
  bytes.data.back() = 0;
  EXPECT_TRUE(load().tensors.contains("head.weight"));
}

TEST_F(GgufCheckpointTest, RopeFreqsBecomeDivisors) {
  bytes.add("rope_freqs.weight", {2}, raw(1.F, 8.F));
  EXPECT_EQ(load().config.rope.divisors, (std::vector{1.F, 8.F}));
  EXPECT_EQ(load().tensors.size(), 1);
  EXPECT_TRUE(refuses("llama.rope.dimension_count", gguf_u32(2), "must hold 1 positive"));
  bytes.data.replace(bytes.data.size() - 4, 4, raw(NAN));
  EXPECT_TRUE(fails_with([&] { load(); }, {"rope_freqs.weight"}));
}

TEST_F(GgufCheckpointTest, WindowsFollowThePattern) {
  bytes.keys["llama.attention.sliding_window"] = gguf_u32(9);
  EXPECT_EQ(load().config.windows, (Windows{9, 9, 9}));
  bytes.keys["llama.attention.sliding_window_pattern"] = gguf_u32(2);
  EXPECT_EQ(load().config.windows, (Windows{9, 0, 9}));
  bytes.keys["llama.rope.freq_base_swa"] = gguf_f32(50);
  EXPECT_EQ(load().config.heads_of(0).rope.theta, 50);
  EXPECT_EQ(load().config.heads_of(1).rope.theta, 10000);
}

TEST_F(GgufCheckpointTest, GemmaTakesWhatItsFilesLeaveOutFromItsSize) {
  become("gemma3");
  bytes.keys["gemma3.attention.sliding_window"] = gguf_u32(9);
  bytes.keys["gemma3.attention.key_length"] = gguf_u32(16);
  bytes.keys["gemma3.rope.scaling.factor"] = gguf_f32(8);
  EXPECT_EQ(load().config.attention_scale, 0);
  bytes.keys["gemma3.block_count"] = gguf_u32(62);
  const ModelConfig config = load().config;
  EXPECT_EQ(config.attention_scale, 0.5F);
  EXPECT_EQ(config.heads_of(4).rope.factor, 1);
  EXPECT_EQ(config.heads_of(5).rope.factor, 8);
}

TEST_F(GgufCheckpointTest, OllamasGemma3IsCorrectedByItsSize) {
  become("gemma3");
  bytes.keys.erase("gemma3.attention.layer_norm_rms_epsilon");
  bytes.keys["gemma3.attention.sliding_window"] = gguf_u32(9);
  bytes.keys["gemma3.final_logit_softcapping"] = gguf_f32(30);
  bytes.keys["gemma3.block_count"] = gguf_u32(26);
  EXPECT_EQ(load().config.logit_cap, 0);
  EXPECT_EQ(load().config.norm_epsilon, 1e-6F);
  EXPECT_EQ(load().config.rope.theta, 1e6);
  EXPECT_EQ(load().config.rope.factor, 1);
  bytes.keys["gemma3.block_count"] = gguf_u32(34);
  EXPECT_EQ(load().config.heads_of(4).rope.factor, 1);
  EXPECT_EQ(load().config.heads_of(5).rope.factor, 8);

  bytes.keys["gemma3.rope.freq_base"] = gguf_f32(1e6);  // Any other file means what it says.
  EXPECT_EQ(load().config.rope.factor, 1);
  bytes.keys["gemma3.block_count"] = gguf_u32(26);
  EXPECT_EQ(load().config.logit_cap, 30);
}

TEST_F(GgufCheckpointTest, DeepSeekV3GetsTheGroupsThatItsFileLeavesOut) {
  become("deepseek2");
  for (const auto& [key, value] : std::map<std::string, uint32_t>{{"embedding_length", 7168},
                                                                  {"expert_count", 256},
                                                                  {"expert_used_count", 8},
                                                                  {"expert_gating_func", 2},
                                                                  {"expert_shared_count", 1},
                                                                  {"attention.kv_lora_rank", 512},
                                                                  {"attention.key_length", 192},
                                                                  {"attention.value_length", 128},
                                                                  {"rope.dimension_count", 64}})
    bytes.keys["deepseek2." + key] = gguf_u32(value);
  EXPECT_EQ(load().config.experts.groups, 8);
  EXPECT_EQ(load().config.experts.kept_groups, 4);
  bytes.keys["deepseek2.expert_count"] = gguf_u32(384);  // Kimi K2.
  EXPECT_LE(load().config.experts.groups, 1);
}

TEST_F(GgufCheckpointTest, BertMayHaveAVocabularyLongerThanAnyListOfSettings) {
  become("bert");
  bytes.keys["bert.attention.layer_norm_epsilon"] = gguf_f32(1e-12F);
  EXPECT_TRUE(fails_with([&] { load(); }, {"tokenizer.ggml.token_type_count is missing"}));
  constexpr size_t tokens = 100'000;
  bytes.keys["tokenizer.ggml.token_type_count"] = gguf_u32(2);
  bytes.keys["tokenizer.ggml.token_type"] =
      gguf_array(GgufType::u32, tokens, std::string(4 * tokens, 0));
  EXPECT_TRUE(load().config.is_encoder);
}

TEST_F(GgufCheckpointTest, ReadsOllamasNamesForSettings) {
  bytes.keys["llama.attention.head_dim"] = gguf_u32(6);
  bytes.keys["llama.expert_count"] = gguf_u32(8);
  bytes.keys["llama.expert_used_count"] = gguf_u32(2);
  bytes.keys["llama.norm_top_k_prob"] = raw(GgufType::boolean, false);
  bytes.keys["llama.pooling_type"] = gguf_u32(1);
  bytes.keys["llama.normalize_embeddings"] = raw(GgufType::boolean, false);
  bytes.keys["llama.rope.scaling.type"] = gguf_text("yarn");
  bytes.keys["llama.rope.scaling.factor"] = gguf_f32(4);
  bytes.keys["llama.rope.scaling.beta_fast"] = gguf_f32(64);
  const ModelConfig config = load().config;
  EXPECT_EQ(config.head_dim, 6);
  EXPECT_FALSE(config.experts.norm_topk_prob);
  EXPECT_FALSE(config.embedding->normalizes);
  EXPECT_EQ(config.rope.beta_fast, 64);
}

TEST_F(GgufCheckpointTest, AKeyIsReadOrHarmlessOrAnError) {
  for (const char* key : {"rope.novelty", "attention.temperature_scale", "swiglu_clamp",
                          "attention.shared_kv_layers", "logit_scale", "num_loops"}) {
    const std::string whole = fmt::format("llama.{}", key);
    EXPECT_TRUE(refuses(whole, gguf_u32(2), whole + " is 2"));
  }
  EXPECT_TRUE(refuses("llama.expert_group_count", gguf_u32(4), "groups of experts"));
  for (const char* key :
       {"llama.vocab_size", "llama.vision.block_count", "llama.expert_used_count",
        "llama.rope.scaling.finetuned", "llama.logit_scale", "general.novelty", "quantize.x"}) {
    bytes.keys[key] = gguf_u32(1);
  }
  EXPECT_EQ(load().config.family, "llama");
}

TEST_F(GgufCheckpointTest, RopeFactorsThatWouldGoUnusedAreAnError) {
  bytes.add("blk.1.rope_freqs.weight", {2}, raw(1.F, 8.F));
  EXPECT_TRUE(fails_with([&] { load(); }, {"no place for: blk.1.rope_freqs.weight"}));
}

TEST_F(GgufCheckpointTest, TheFirstMixtralFilesHoldExpertsOneByOne) {
  bytes.keys["llama.expert_count"] = gguf_u32(8);
  bytes.keys["llama.expert_used_count"] = gguf_u32(2);
  bytes.add("blk.1.ffn_up.7.weight", {1, 1}, raw(1.F));
  EXPECT_TRUE(load().tensors.contains("layers.1.experts.7.up.weight"));
  EXPECT_EQ(load().config.experts.width, 16);
  bytes.add("blk.0.ffn_up_exps.weight", {1, 1}, raw(1.F));
  EXPECT_TRUE(fails_with([&] { load(); }, {"ffn_up_exps", "a matrix for each expert"}));
}

TEST_F(GgufCheckpointTest, DropsTheLayersThatDraftTokens) {
  bytes.keys["llama.nextn_predict_layers"] = gguf_u32(1);
  bytes.add("blk.2.nextn.enorm.weight", {1}, raw(1.F));
  EXPECT_EQ(load().config.layers, 2);
  EXPECT_EQ(load().tensors.size(), 1);
  EXPECT_TRUE(refuses("llama.nextn_predict_layers", gguf_u32(3), "from 0 to 2"));
}

TEST_F(GgufCheckpointTest, TypesGoByTensorAndAllUnsupportedOnesAreNamed) {
  bytes.add("blk.0.ffn_down.weight", {32, 1}, std::string(22, 'x'), 6);
  EXPECT_EQ(load().tensors.at("layers.0.down.weight").encoding->name, "q5_0");
  bytes.add("blk.0.ffn_up.weight", {256, 1}, std::string(66, 'x'), 35);
  bytes.add("blk.1.ffn_up.weight", {256, 1}, std::string(66, 'x'), 35);
  bytes.add("blk.2.ffn_up.weight", {256, 1}, std::string(54, 'x'), 34);
  bytes.add("blk.2.ffn_gate.weight", {256, 1}, "x", 99);
  EXPECT_TRUE(fails_with([&] { load(); }, {"TQ2_0 (blk.0.ffn_up.weight and 1 more)", "TQ1_0",
                                           "GGUF type 99", "only f32, "}));
}

TEST_F(GgufCheckpointTest, RefusesSettingsByName) {
  EXPECT_TRUE(refuses("general.architecture", gguf_text("clip"), R"(architecture is "clip")"));
  EXPECT_TRUE(refuses("general.type", gguf_text("adapter"), "not a model"));
  EXPECT_TRUE(refuses("llama.block_count", "", "llama.block_count is missing"));
  EXPECT_TRUE(refuses("llama.block_count", gguf_u32(UINT32_MAX), "block_count is 4294967295"));
  EXPECT_TRUE(refuses("llama.attention.head_count_kv", gguf_u32(0), "head_count_kv is 0"));
  EXPECT_TRUE(refuses("llama.attention.value_length", gguf_u32(2), "different sizes"));
  EXPECT_TRUE(refuses("llama.expert_count", gguf_u32(8), "expert_used_count is missing"));
  EXPECT_TRUE(refuses("llama.expert_gating_func", gguf_u32(2), "not scored by a softmax"));
  EXPECT_TRUE(refuses("llama.final_logit_softcapping", gguf_f32(30), "capped logits"));
  EXPECT_TRUE(refuses("prism.hadamard.version", gguf_u32(1), "rotated weights"));
  EXPECT_TRUE(refuses("llama.rope.freq_base", gguf_f32(NAN), "freq_base is nan"));
  EXPECT_TRUE(refuses("llama.rope.dimension_count", gguf_u32(6), "not 6"));
  EXPECT_TRUE(refuses("llama.rope.scaling.type", gguf_text("dynamic"), R"(is "dynamic")"));
  EXPECT_TRUE(refuses("llama.rope.scaling.type", gguf_text("longrope"), "rope_factors_long"));
  bytes.keys["llama.expert_count"] = gguf_u32(0);
  bytes.keys["llama.attention.clamp_kqv"] = gguf_f32(0);
  EXPECT_EQ(load().config.family, "llama");
}

TEST_F(GgufCheckpointTest, NamesUnknownAndMissingTensors) {
  bytes.add("blk.0.ssm_conv1d.weight", {1}, raw(1.F));
  EXPECT_TRUE(fails_with([&] { load(); }, {"blk.0.ssm_conv1d.weight"}));
  bytes.tensors.clear();
  EXPECT_TRUE(fails_with([&] { load(); }, {"lacks the matrix token_embd.weight"}));
}

}  // namespace
}  // namespace tenon
