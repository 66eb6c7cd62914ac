#include "tests/support/tiny_checkpoint.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include <tenon/plugin/half.hpp>

#include "core/models/families/qwen3_5.hpp"

namespace tenon::testing {
namespace {

/// Where a block has its f16 scales, and values that give weights of about 0.06.
const std::map<std::string_view, std::map<size_t, float>> block_scales{
    {"q4_0", {{0, 1.3e-2F}}},
    {"q5_0", {{0, 6e-3F}}},
    {"q8_0", {{0, 8e-4F}}},
    {"q4_k", {{0, 2.4e-4F}, {2, 1.8e-3F}}},
    {"q5_k", {{0, 1.2e-4F}, {2, 1.8e-3F}}},
    {"q6_k", {{208, 4e-5F}}},
};

void fill_block(const Encoding& encoding, std::mt19937& random, std::byte* block) {
  const auto put = [block](size_t at, auto value) {
    std::memcpy(block + at, &value, sizeof value);
  };
  const float value = std::uniform_real_distribution(-0.1F, 0.1F)(random);
  if (encoding.name == "f32") return put(0, value);
  if (encoding.name == "f16") return put(0, plugin::f32_to_f16(value));
  if (encoding.name == "bf16") {
    return put(0, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
  }
  std::generate_n(block, encoding.block_bytes, [&] { return static_cast<std::byte>(random()); });
  for (const auto& [at, scale] : block_scales.at(encoding.name)) {
    put(at, plugin::f32_to_f16(std::copysign(scale, value)));
  }
}

constexpr uint32_t width = 256;

std::vector<float> random_floats(size_t count, float low, float high, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random);
  return values;
}

ModelConfig tiny_config() {
  return {.family = "qwen3",
          .vocabulary = 100,
          .context = 600,
          .layers = 2,
          .hidden = width,
          .feed_forward = width,
          .heads = 4,
          .kv_heads = 2,
          .head_dim = 64,
          .norm_epsilon = 1e-6F,
          .rope = {.dimensions = 64},
          .windows = {0, 40}};
}

class Maker {
 public:
  Maker(ModelConfig config, std::string_view encoding)
      : made_{"tiny", std::move(config)}, encoding_(*find_encoding(encoding)) {}

  Checkpoint make() && {
    const ModelConfig& c = made_.config;
    matrix("token_embedding", c.vocabulary);
    gain("final_norm", width);
    for (uint32_t layer = 0; layer < c.layers; ++layer) {
      prefix_ = "layers." + std::to_string(layer) + ".";
      for (const char* role : {"attention_norm", "ffn_norm"}) gain(role, width);
      c.is_recurrent(layer) ? delta_net() : attention();
      c.experts.count > 0 ? experts() : network("", 1);
    }
    return std::move(made_);
  }

 private:
  void attention() {
    for (const char* role : {"query_norm", "key_norm"}) gain(role, 64);
    for (const char* role : {"key", "value"}) matrix(role, 128);
    matrix("query", made_.config.family == "qwen3_5" ? 2 * width : width);
    matrix("attention_output", width);
  }

  void delta_net() {
    const auto& c = made_.config.own<DeltaConfig>();
    const uint32_t channels = 2 * c.key_heads * c.key_dim + width;
    matrix("delta_qkv", channels);
    for (const char* role : {"delta_gate", "delta_output"}) matrix(role, width);
    for (const char* role : {"delta_beta", "delta_alpha"}) matrix(role, c.value_heads);
    vector("delta_filter.weight", made_.config.conv_kernel * channels, -1, 1);
    vector("delta_decay.weight", c.value_heads, -0.05F, -0.002F);  // It remembers for many pages.
    vector("delta_decay.bias", c.value_heads, -1, 1);
    gain("delta_norm", c.value_dim);
  }

  void experts() {
    matrix("router", made_.config.experts.count);
    network("experts.", made_.config.experts.count);
    matrix("shared_router", 1);
    network("shared_", 1);
  }

  void network(const std::string& kind, uint32_t count) {
    for (const char* role : {"gate", "up", "down"}) matrix(kind + role, count * width);
  }

  void matrix(const std::string& role, uint32_t rows) {
    std::vector<std::byte> bytes(rows * encoding_.row_bytes(width));
    for (size_t at = 0; at < bytes.size(); at += encoding_.block_bytes) {
      fill_block(encoding_, random_, &bytes[at]);
    }
    made_.tensors[prefix_ + role + ".weight"] =
        tensor_from_bytes(prefix_ + role, encoding_, width, std::move(bytes));
  }

  void gain(const std::string& role, size_t size) { vector(role + ".weight", size, 0.5F, 1.5F); }

  void vector(const std::string& key, size_t size, float low, float high) {
    made_.tensors[prefix_ + key] =
        tensor_from_floats(prefix_ + key, random_floats(size, low, high, random_));
  }

  Checkpoint made_;
  const Encoding& encoding_;
  std::mt19937 random_{1};
  std::string prefix_;
};

}  // namespace

Checkpoint tiny_checkpoint(std::string_view encoding) {
  return Maker(tiny_config(), encoding).make();
}

Checkpoint tiny_moe_checkpoint(std::string_view encoding) {
  ModelConfig config = tiny_config();
  config.experts = {.count = 6, .top_k = 2, .width = width, .shared_width = width};
  return Maker(config, encoding).make();
}

Checkpoint tiny_hybrid_checkpoint(std::string_view encoding) {
  ModelConfig config = tiny_config();
  config.family = "qwen3_5";
  config.layers = 3;
  config.windows = {};
  config.rope.dimensions = 16;
  config.recurrent = {true, false, true};
  config.conv_kernel = 4;
  config.own<DeltaConfig>() = {.key_heads = 2, .value_heads = 4, .key_dim = 32, .value_dim = 64};
  return Maker(config, encoding).make();
}

Adapter random_adapter(const Checkpoint& base, std::string name, uint32_t seed) {
  Adapter made{.name = std::move(name), .source = "a tiny adapter"};
  std::mt19937 random(seed);
  const auto factor = [&](const std::string& role, uint32_t rows, uint32_t columns) {
    const std::vector<float> values = random_floats(size_t{rows} * columns, -0.1F, 0.1F, random);
    const auto bytes = std::as_bytes(std::span(values));
    return tensor_from_bytes(role, f32_encoding(), columns, {bytes.begin(), bytes.end()});
  };
  for (const auto& [key, matrix] : base.tensors) {
    if (matrix.rows == 1 || key.find(".experts.") != std::string::npos) continue;
    const std::string role = key.starts_with("layers.") ? key.substr(0, key.rfind('.')) : "head";
    if (role != "head" && random() % 4 == 0) continue;
    const auto rank = static_cast<uint32_t>(1 + random() % 12);
    made.targets[role] = {factor(role, rank, matrix.columns), factor(role, matrix.rows, rank)};
  }
  return made;
}

std::vector<TokenId> random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % 100);
  return tokens;
}

std::vector<float> all_logits(Model& model, std::span<const TokenId> tokens, size_t chunk) {
  std::vector<uint32_t> pages(pages_for(tokens.size()));
  std::iota(pages.begin(), pages.end(), 0);
  std::vector<float> logits;
  for (size_t first = 0; first < tokens.size(); first += chunk) {
    const auto rows = static_cast<uint32_t>(std::min(chunk, tokens.size() - first));
    const Chunk part{tokens.subspan(first, rows), static_cast<uint32_t>(first),
                     in_all_groups(pages), rows};
    const std::span<float> result = model.forward({&part, 1});
    logits.insert(logits.end(), result.begin(), result.end());
  }
  return logits;
}

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return !a.empty() && std::ranges::equal(std::as_bytes(a), std::as_bytes(b)) &&
         std::ranges::all_of(a, [](float x) { return std::isfinite(x); });
}

}  // namespace tenon::testing
