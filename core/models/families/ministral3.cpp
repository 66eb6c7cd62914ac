// Ministral 3, Devstral 2 and, as GGUF, Mistral Small 3: Mistral with YaRN, and with queries that
// grow with their position (Llama 4's attention temperature tuning).

#include <cmath>

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

struct Ministral3Config {
  float llama_4_scaling_beta = 0;
};

/// The factor is 1 within the original context, and steps up at each multiple of it.
Operand query_scales(ModelBuilder& m, double beta) {
  if (m.config.rope.scaling != RopeConfig::Scaling::yarn) {
    fail(ErrorKind::unsupported,
         "{}: there is no support for llama_4_scaling_beta (attention.temperature_scale in GGUF) "
         "without YaRN",
         m.source());
  }
  const uint32_t original_context = m.config.rope.original_context;
  return m.by_position("query_scales", [=](uint32_t position) {
    const uint32_t steps = position / original_context;
    return static_cast<float>(1 + beta * std::log1p(steps));
  });
}

Operand build(ModelBuilder& m) {
  const float beta = m.config.own<Ministral3Config>().llama_4_scaling_beta;
  if (beta == 0) return build_llama(m);
  const Operand scales = query_scales(m, beta);
  return build_decoder(m, [&](Operand x, uint32_t) {
    Heads heads = m.rope(m.project_heads(x));
    heads.queries = m.graph.mul("scaled_queries", heads.queries, scales);
    return m.attend(heads);
  });
}

constexpr std::string_view defaults = R"({
  "vocab_size": 131072, "max_position_embeddings": 262144, "num_hidden_layers": 34,
  "intermediate_size": 14336, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
  "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                      "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                      "llama_4_scaling_beta": 0.1}})";

}  // namespace

ModelFamily ministral3_family() {
  ModelFamily family{"ministral3", build};
  family.declare({&Ministral3Config::llama_4_scaling_beta,
                  in_rope_parameters("llama_4_scaling_beta"),
                  nullable("attention.temperature_scale"), valid_factor});
  family.hf.model_types = {{"ministral3", {defaults}, LayerPattern{}}};
  family.hf.tokenizer = mistral_tokenizer;
  family.hf.tokenizer_also_for = {"mistral3"};
  family.hf.biases = {attention_bias, mlp_bias};
  family.gguf.architectures = {{"mistral3"}};
  family.gguf.adjacent_pairs = true;
  return family;
}

}  // namespace tenon
