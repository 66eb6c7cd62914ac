#include "tests/support/tiny_checkpoint.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include <tenon/plugin/half.hpp>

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

}  // namespace

Checkpoint tiny_checkpoint(std::string_view encoding_name) {
  Checkpoint made{.source = "tiny",
                  .config = {.family = "qwen3",
                             .vocabulary = 100,
                             .context = 600,
                             .layers = 2,
                             .hidden = 256,
                             .feed_forward = 256,
                             .heads = 4,
                             .kv_heads = 2,
                             .head_dim = 64,
                             .norm_epsilon = 1e-6F,
                             .rope = {.dimensions = 64},
                             .windows = {0, 40}}};
  const Encoding& encoding = *find_encoding(encoding_name);
  std::mt19937 random(1);
  const auto add_matrix = [&](const std::string& role, uint32_t rows) {
    std::vector<std::byte> bytes(rows * encoding.row_bytes(256));
    for (size_t at = 0; at < bytes.size(); at += encoding.block_bytes) {
      fill_block(encoding, random, &bytes[at]);
    }
    made.tensors[role + ".weight"] = tensor_from_bytes(role, encoding, 256, std::move(bytes));
  };
  const auto add_gain = [&](const std::string& role, size_t size) {
    std::vector<float> gain(size);
    for (float& value : gain) value = std::uniform_real_distribution(0.5F, 1.5F)(random);
    made.tensors[role + ".weight"] = tensor_from_floats(role, gain);
  };

  add_matrix("token_embedding", 100);
  add_gain("final_norm", 256);
  for (const std::string layer : {"layers.0.", "layers.1."}) {
    for (const char* role : {"attention_norm", "ffn_norm"}) add_gain(layer + role, 256);
    for (const char* role : {"query_norm", "key_norm"}) add_gain(layer + role, 64);
    for (const char* role : {"key", "value"}) add_matrix(layer + role, 128);
    for (const char* role : {"query", "attention_output", "gate", "up", "down"}) {
      add_matrix(layer + role, 256);
    }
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
