#include "loaders/model/hf_config.hpp"

#include <cmath>

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using testing::fails_with;
using Windows = std::vector<uint32_t>;

class HfConfigTest : public ::testing::Test {
 protected:
  /// Three layers, and the family's defaults for all that `members` leaves out.
  ModelConfig read(std::string_view type, std::string_view members) {
    const std::string text =
        fmt::format(R"({{"model_type": "{}", "num_hidden_layers": 3, {}}})", type, members);
    return read_hf_config(folder.write("config.json", text), pooling).model;
  }

  ::testing::AssertionResult refuses(std::string_view members, std::string_view fragment,
                                     std::string_view type = "llama") {
    return fails_with([&] { read(type, members); }, {"config.json", fragment});
  }

  testing::TemporaryFolder folder;
  std::optional<EmbeddingConfig> pooling;
};

TEST_F(HfConfigTest, AbsentIsTheDefaultAndNullIsDerived) {
  EXPECT_EQ(read("mistral", R"("hidden_size": 64)").kv_heads, 8);
  EXPECT_EQ(read("mistral", R"("num_key_value_heads": null)").kv_heads, 32);
  EXPECT_EQ(read("qwen2", R"("hidden_size": 64)").head_dim, 2);
  EXPECT_EQ(read("qwen3", R"("hidden_size": 64)").head_dim, 128);
  EXPECT_EQ(read("gpt2", R"("n_inner": null)").feed_forward, 3072);
}

TEST_F(HfConfigTest, Gpt2TakesTheUsualNamesToo) {
  EXPECT_EQ(read("gpt2", R"("n_head": 4)").heads, 4);
  EXPECT_EQ(read("gpt2", R"("n_head": 4, "num_attention_heads": 6)").heads, 6);
}

TEST_F(HfConfigTest, WindowsFollowEachFamilysRule) {
  EXPECT_EQ(read("llama", R"("sliding_window": 5)").windows, Windows{});
  EXPECT_EQ(read("mistral", R"("use_cache": true)").windows, Windows(3, 4096));
  EXPECT_EQ(read("qwen2", R"("sliding_window": 5, "max_window_layers": 0)").windows, Windows(3, 0));
  EXPECT_EQ(read("qwen2", R"("use_sliding_window": true, "max_window_layers": 2)").windows,
            (Windows{0, 0, 4096}));
  const auto types = [](std::string_view last) {
    return fmt::format(R"("layer_types": ["full_attention", "full_attention", "{}"])", last);
  };
  EXPECT_TRUE(refuses(types("linear_attention"), "no support for linear_attention", "qwen3"));
  EXPECT_TRUE(refuses(types("sliding_attention"), "no sliding_window is in use", "qwen3"));
  EXPECT_TRUE(refuses(R"("layer_types": ["full_attention"])", "a list of 3", "qwen3"));
}

TEST_F(HfConfigTest, NumbersAreCheckedByName) {
  for (const char* value : {"0", "-1", "1.5", "4294967297", "\"8\"", "[8]", "true"}) {
    EXPECT_TRUE(refuses(fmt::format(R"("num_attention_heads": {})", value), "attention_heads is"));
  }
  EXPECT_TRUE(refuses(R"("rms_norm_eps": -1e-5)", "rms_norm_eps"));
  EXPECT_TRUE(refuses(R"("rope_theta": 0)", "rope_theta is 0"));
  EXPECT_TRUE(refuses(R"("num_key_value_heads": 5)", "32 query heads do not divide among 5"));
  EXPECT_TRUE(refuses(R"("hidden_size": 33)", "does not divide into 32 heads"));
  EXPECT_TRUE(refuses(R"("head_dim": 7)", "even number"));
  EXPECT_TRUE(refuses(R"("partial_rotary_factor": 0.001)", "even number"));
}

TEST_F(HfConfigTest, WhatWouldChangeTheArithmeticIsRefusedByName) {
  EXPECT_TRUE(refuses(R"("n": 1)", R"("mamba"; the supported values are llama)", "mamba"));
  EXPECT_TRUE(refuses(R"("hidden_act": "relu")", R"(hidden_act is "relu")"));
  EXPECT_TRUE(refuses(R"("num_local_experts": 8)", "mixtures of experts"));
  EXPECT_TRUE(refuses(R"("scale_attn_by_inverse_layer_idx": true)", "layer_idx is true", "gpt2"));
  EXPECT_TRUE(refuses(R"("scale_attn_weights": false)", "scale_attn_weights", "gpt2"));
  EXPECT_TRUE(refuses(R"("text_config": {"model_type": "llama"}, "is_causal": false)", "is_causal",
                      "llava"));
  EXPECT_TRUE(refuses(R"("text_config": {})", "text_config.model_type is missing", "llava"));
  EXPECT_EQ(read("gpt2", R"("scale_attn_weights": true, "is_causal": null)").layers, 3);
}

TEST_F(HfConfigTest, ASettingCountsOnlyInTheFamiliesThatHaveIt) {
  constexpr std::string_view cap = R"("attn_logit_softcapping": 20)";
  EXPECT_EQ(read("gemma2", cap).attention_cap, 20);
  EXPECT_EQ(read("gemma2", R"("attn_logit_softcapping": null)").attention_cap, 0);
  EXPECT_TRUE(refuses(cap, "capped attention scores", "gemma3_text"));
  EXPECT_TRUE(refuses(R"("clip_qkv": 8)", "clamped queries", "qwen3_moe"));
  EXPECT_EQ(read("gemma4_text", R"("num_experts": 8)").experts.count, 0);
  EXPECT_EQ(read("gemma4_text", R"("use_bidirectional_attention": "vision")").layers, 3);
  EXPECT_TRUE(refuses(R"("use_bidirectional_attention": true)", "bidirectional", "gemma3_text"));
}

TEST_F(HfConfigTest, ExpertsAndDeltaNetsAreCheckedByName) {
  EXPECT_EQ(read("mixtral", R"("num_experts": 4)").experts.count, 4);
  EXPECT_TRUE(refuses(R"("num_experts_per_tok": 9)", "an integer from 1 to 8", "mixtral"));
  EXPECT_TRUE(refuses(R"("enable_moe_block": true)", "num_experts is missing", "gemma4_text"));
  EXPECT_TRUE(refuses(R"("swiglu_limit": 0)", "swiglu_limit is 0", "gpt_oss"));
  EXPECT_TRUE(refuses(R"("linear_conv_kernel_dim": 1)", "kernel_dim is 1", "qwen3_5_text"));
  EXPECT_TRUE(refuses(R"("full_attention_interval": 0)", "interval is 0", "qwen3_5_text"));
  EXPECT_TRUE(refuses(R"("output_gate_type": "sigmoid")", "gate is swish", "qwen3_5_text"));
  EXPECT_EQ(read("qwen3_5_text", R"("output_gate_type": "swish")").layers, 3);
}

TEST_F(HfConfigTest, Gemma4LayersMayDifferOnlyInTheHeadsOfEachType) {
  const auto overriding = [](std::string_view layer, std::string_view setting) {
    return fmt::format(R"("per_layer_config": {{"{}": {{"{}": 64}}}})", layer, setting);
  };
  const ModelConfig config = read("gemma4_text", overriding("02", "head_dim"));
  EXPECT_EQ(config.windows, (Windows{512, 512, 0}));
  EXPECT_EQ(config.heads_of(1).head_dim, 256);
  EXPECT_EQ(config.heads_of(2).head_dim, 64);
  EXPECT_TRUE(refuses(overriding("1", "head_dim"), "one type that differ", "gemma4_text"));
  EXPECT_TRUE(refuses(overriding("3", "head_dim"), "a layer that the model has", "gemma4_text"));
  EXPECT_TRUE(refuses(overriding("2", "hidden_size"), "2.hidden_size is 64", "gemma4_text"));
  EXPECT_TRUE(refuses(R"("num_kv_shared_layers": 3)", "from 0 to 2", "gemma4_text"));
}

TEST_F(HfConfigTest, RopeIsNeverGuessed) {
  EXPECT_TRUE(refuses(R"("rope_scaling": {"type": "dynamic", "factor": 2})", R"(is "dynamic")"));
  EXPECT_TRUE(
      refuses(R"("rope_parameters": {"rope_type": "longrope"})", "short_factor is missing"));
  EXPECT_TRUE(refuses(R"("rope_scaling": {"type": "su", "short_factor": [1], "long_factor": [1]})",
                      "a list of 48 numbers", "phi3"));
  EXPECT_TRUE(refuses(R"("rope_scaling": {"factor": 2})", "rope_scaling.rope_type is missing"));
  EXPECT_TRUE(refuses(R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"));
  EXPECT_TRUE(refuses(R"("rope_scaling": "yarn")", "must be an object"));
  EXPECT_TRUE(refuses(R"("rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 4,
                          "high_freq_factor": 4})",
                      "greater than low_freq_factor"));
}

TEST_F(HfConfigTest, EachLayerTypeHasItsRope) {
  const std::string by_type = R"("use_sliding_window": true, "rope_parameters": {
      "full_attention": {"rope_theta": 100}, "sliding_attention": {"rope_theta": 200}},
      "max_window_layers": )";
  EXPECT_EQ(read("qwen3", by_type + "3").rope.theta, 100);
  EXPECT_EQ(read("qwen3", by_type + "0").rope.theta, 200);
  EXPECT_EQ(read("qwen3", by_type + "1").heads_of(0).rope.theta, 100);
  EXPECT_EQ(read("qwen3", by_type + "1").heads_of(1).rope.theta, 200);
  EXPECT_TRUE(refuses(R"("rope_parameters": {"full_attention": null})", "layers without RoPE"));
}

TEST_F(HfConfigTest, YarnAddedByAUserKeepsThetaAndLengthensTheContext) {
  const ModelConfig config = read("qwen3", R"("rope_parameters": {"rope_theta": 1e6},
      "rope_scaling": {"rope_type": "yarn", "factor": 4, "finetuned": true})");
  EXPECT_EQ(config.rope.theta, 1e6);
  EXPECT_EQ(config.rope.original_context, 32768);
  EXPECT_EQ(config.context, 131072);
  EXPECT_DOUBLE_EQ(config.rope.attention_factor, 1 + 0.1 * std::log(4));
}

TEST_F(HfConfigTest, AnUnknownRopeSettingIsAnError) {
  const auto yarn = [](std::string_view setting) {
    return fmt::format(R"("rope_scaling": {{"type": "yarn", "factor": 4, {}}})", setting);
  };
  EXPECT_TRUE(refuses(yarn(R"("llama_4_scaling_beta": 0.1)"), "scaling.llama_4_scaling_beta is"));
  EXPECT_TRUE(refuses(yarn(R"("extrapolation_factor": 0.5)"), "partial YaRN extrapolation"));
  EXPECT_EQ(read("llama", yarn(R"("extrapolation_factor": 1.0, "alpha": null)")).rope.factor, 4);
}

TEST_F(HfConfigTest, TheArithmeticOfOtherFamiliesIsRefusedByName) {
  EXPECT_TRUE(refuses(R"("embedding_multiplier": 12)", "embedding_multiplier is 12"));
  EXPECT_TRUE(refuses(R"("no_rope_layers": [1, 1, 0])", "layers without RoPE"));
  EXPECT_TRUE(refuses(R"("attention_chunk_size": 8192)", "chunked attention"));
  EXPECT_TRUE(refuses(R"("scoring_func": "sigmoid")", "scoring_func", "qwen3_moe"));
  EXPECT_TRUE(refuses(R"("transformers_weights": "b.safetensors")", "transformers_weights"));
  EXPECT_TRUE(refuses(R"("text_config": {"model_type": "gemma2"})", "bidirectional", "paligemma"));
  EXPECT_EQ(read("llama", R"("logits_scaling": 1.0, "unsloth_version": "1")").layers, 3);
}

TEST_F(HfConfigTest, SmolLm3SlidesItsNopeLayers) {
  EXPECT_EQ(read("smollm3", R"("no_rope_layers": [1, 0, 1], "use_sliding_window": true,
                               "sliding_window": 5)")
                .windows,
            (Windows{0, 5, 0}));
  EXPECT_TRUE(refuses(R"("no_rope_layers": [1, 0])", "a list of 3 integers", "smollm3"));
  EXPECT_TRUE(refuses(R"("no_rope_layer_interval": 0)", "interval is 0", "smollm3"));
}

TEST_F(HfConfigTest, OnlyAnEmbeddingModelMayBeBidirectional) {
  constexpr std::string_view bidirectional = R"("is_causal": false)";
  EXPECT_TRUE(refuses(bidirectional, "names its pooling", "qwen2"));
  pooling = EmbeddingConfig{};
  EXPECT_TRUE(read("qwen2", bidirectional).is_encoder);
  EXPECT_FALSE(read("qwen2", R"("is_causal": true)").is_encoder);
  EXPECT_TRUE(refuses(bidirectional, "sliding windows", "mistral"));
}

}  // namespace
}  // namespace tenon
