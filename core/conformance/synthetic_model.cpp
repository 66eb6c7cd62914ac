#include "core/conformance/synthetic_model.hpp"

#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/conformance/weights.hpp"

namespace tenon::conformance {
namespace {

ModelConfig config_of(const ModelShape& shape) {
  const bool gpt2 = shape.family == "gpt2";
  ModelConfig config{
      .family = std::string(shape.family),
      .vocabulary = 131,
      .context = 64,
      .layers = 2,
      .hidden = shape.heads * shape.head_dim,
      .feed_forward = shape.feed_forward,
      .heads = shape.heads,
      .kv_heads = gpt2 ? shape.heads : shape.heads / 2,
      .head_dim = shape.head_dim,
      .norm_epsilon = 1e-5F,
      .activation = gpt2 ? ModelConfig::Activation::gelu_tanh : ModelConfig::Activation::silu,
      .rope = {.dimensions = shape.head_dim, .adjacent_pairs = shape.family == "llama"}};
  if (shape.family == "llama") config.windows = {19, 0};
  return config;
}

class CheckpointGenerator {
 public:
  CheckpointGenerator(const ModelShape& shape, Random& random)
      : shape_(shape), random_(random), made_{"a made-up model", config_of(shape)} {}

  Checkpoint make() && {
    const ModelConfig& c = made_.config;
    matrix("token_embedding", c.vocabulary, c.hidden, false, Fill::unit);
    if (is("gpt2")) matrix("position_embedding", c.context, c.hidden, false, Fill::unit);
    for (uint32_t layer = 0; layer < c.layers; ++layer)
      make_layer(fmt::format("layers.{}.", layer));
    norm("final_norm", c.hidden);
    if (!is("gpt2")) matrix("head", c.vocabulary, c.hidden, false);
    return std::move(made_);
  }

 private:
  bool is(std::string_view family) const { return shape_.family == family; }

  void make_layer(const std::string& layer) {
    const ModelConfig& c = made_.config;
    const bool biased = is("gpt2");
    norm(layer + "attention_norm", c.hidden);
    if (is("gpt2")) {
      matrix(layer + "qkv", 3 * c.hidden, c.hidden, biased);
    } else {
      matrix(layer + "query", c.hidden, c.hidden, is("qwen2"));
      matrix(layer + "key", c.kv_heads * c.head_dim, c.hidden, is("qwen2"));
      matrix(layer + "value", c.kv_heads * c.head_dim, c.hidden, is("qwen2"));
      matrix(layer + "gate", c.feed_forward, c.hidden, biased);
    }
    if (is("qwen3")) {
      norm(layer + "query_norm", c.head_dim);
      norm(layer + "key_norm", c.head_dim);
    }
    matrix(layer + "attention_output", c.hidden, c.hidden, biased);
    norm(layer + "ffn_norm", c.hidden);
    matrix(layer + "up", c.feed_forward, c.hidden, biased);
    matrix(layer + "down", c.hidden, c.feed_forward, biased);
  }

  void matrix(const std::string& role, uint32_t rows, uint32_t columns, bool biased,
              Fill fill = Fill::product) {
    const Encoding& encoding = *find_encoding(shape_.encodings[turn_++ % shape_.encodings.size()]);
    made_.tensors[role + ".weight"] = make_weight(encoding, rows, columns, fill, random_).tensor;
    if (biased) made_.tensors[role + ".bias"] = make_vector(rows, 0, random_).tensor;
  }

  void norm(const std::string& role, uint32_t width) {
    made_.tensors[role + ".weight"] = make_vector(width, 1, random_).tensor;
    if (is("gpt2")) made_.tensors[role + ".bias"] = make_vector(width, 0, random_).tensor;
  }

  const ModelShape& shape_;
  Random& random_;
  Checkpoint made_;
  size_t turn_ = 0;
};

}  // namespace

Checkpoint make_checkpoint(const ModelShape& shape, Random& random) {
  return CheckpointGenerator(shape, random).make();
}

}  // namespace tenon::conformance
