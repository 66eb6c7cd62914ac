#include "tests/evidence/speed.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "core/conformance/weights.hpp"
#include "core/engine/model/model.hpp"
#include "core/support/error.hpp"

namespace tenon::testing {
namespace {

constexpr int rounds = 5;

ModelConfig shapes(bool is_small) {
  const uint32_t layers = is_small ? 2 : 36;
  return {.family = "qwen3",
          .vocabulary = is_small ? 512U : 151936U,
          .context = 1024,
          .layers = layers,
          .hidden = is_small ? 256U : 2560U,
          .feed_forward = is_small ? 512U : 9728U,
          .heads = is_small ? 2U : 32U,
          .kv_heads = is_small ? 1U : 8U,
          .head_dim = 128,
          .norm_epsilon = 1e-6F,
          .rope = {.dimensions = 128},
          .windows = std::vector<uint32_t>(layers)};
}

/// Its matrices repeat a few random rows, but each takes memory of its own on the device.
class Maker {
 public:
  explicit Maker(ModelConfig config) : made_{"shapes", std::move(config)} {}

  Checkpoint make() && {
    const ModelConfig& c = made_.config;
    matrix("token_embedding", "q6_k", c.vocabulary, c.hidden);
    gain("final_norm", c.hidden);
    for (uint32_t layer = 0; layer < c.layers; ++layer) {
      const std::string in = fmt::format("layers.{}.", layer);
      const char* finer = layer % 2 == 0 ? "q6_k" : "q4_k";  // As in half of Q4_K_M's layers.
      for (const char* role : {"attention_norm", "ffn_norm"}) gain(in + role, c.hidden);
      for (const char* role : {"query_norm", "key_norm"}) gain(in + role, c.head_dim);
      matrix(in + "query", "q4_k", c.heads * c.head_dim, c.hidden);
      matrix(in + "key", "q4_k", c.kv_heads * c.head_dim, c.hidden);
      matrix(in + "value", finer, c.kv_heads * c.head_dim, c.hidden);
      matrix(in + "attention_output", "q4_k", c.hidden, c.heads * c.head_dim);
      for (const char* role : {"gate", "up"}) matrix(in + role, "q4_k", c.feed_forward, c.hidden);
      matrix(in + "down", finer, c.hidden, c.feed_forward);
    }
    return std::move(made_);
  }

 private:
  void matrix(const std::string& role, const char* encoding, uint32_t rows, uint32_t columns) {
    const Tensor few =
        make_weight(*find_encoding(encoding), 61, columns, conformance::Fill::product, random_)
            .tensor;
    Tensor& tensor = made_.tensors[role + ".weight"] = few;
    tensor.rows = rows;
    tensor.read = [few, size = few.row_bytes()](size_t row, std::span<std::byte> out) {
      for (; !out.empty(); out = out.subspan(size)) few.read(row++ % few.rows, out.first(size));
    };
  }

  void gain(const std::string& role, size_t size) {
    made_.tensors[role + ".weight"] = tensor_from_floats(role, std::vector(size, 1.0F));
  }

  Checkpoint made_;
  conformance::Random random_{0, "shapes"};
};

/// Tokens per second over `tokens`, in steps of `rows`.
double rate(Model& model, std::span<const TokenId> tokens, uint32_t rows) {
  std::vector<uint32_t> pages(pages_for(tokens.size()));
  std::iota(pages.begin(), pages.end(), 0);
  std::span<const float> logits;
  const auto start = std::chrono::steady_clock::now();
  for (uint32_t first = 0; first < tokens.size(); first += rows) {
    const Chunk chunk{tokens.subspan(first, rows), first, in_all_groups(pages), 1};
    logits = model.forward({&chunk, 1});
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (!std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
    fail(ErrorKind::backend, "a logit of the benchmark is not finite");
  }
  return static_cast<double>(tokens.size()) / time.count();
}

}  // namespace

Speed measure_speed(const DeviceRef& device, bool is_small) {
  const Checkpoint checkpoint = Maker(shapes(is_small)).make();
  const ModelConfig& c = checkpoint.config;
  Model model(checkpoint, {.context = c.context}, {.candidates = {{device}}});
  Speed speed{is_small ? "small" : "qwen3-4b Q4_K_M", is_small ? 32U : 512U, is_small ? 4U : 128U};
  for (const auto& [role, tensor] : checkpoint.tensors) speed.bytes_per_token += tensor.bytes();
  speed.bytes_per_token +=
      uint64_t{speed.generated} / 2 * c.layers * 2 * c.kv_heads * c.head_dim * sizeof(uint16_t);

  std::mt19937 random(1);
  std::vector<TokenId> tokens(speed.prompt);
  // The first round grows the cache and records the graphs, and does not count.
  for (int round = 0; round <= rounds; ++round) {
    std::ranges::generate(tokens, [&] { return static_cast<TokenId>(random() % c.vocabulary); });
    const double prefill = rate(model, tokens, speed.prompt);
    const double decode = rate(model, std::span(tokens).first(speed.generated), 1);
    if (round == 0) continue;
    speed.prefill.push_back(prefill);
    speed.decode.push_back(decode);
  }
  std::ranges::sort(speed.prefill);
  std::ranges::sort(speed.decode);
  return speed;
}

}  // namespace tenon::testing
