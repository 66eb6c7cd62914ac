// Llama, with Mistral, which adds a sliding window, and Mixtral, which adds experts.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

constexpr std::string_view llama_defaults = R"({
  "vocab_size": 32000, "max_position_embeddings": 2048, "intermediate_size": 11008})";

constexpr std::string_view mistral_defaults = R"({
  "vocab_size": 32000, "max_position_embeddings": 131072, "intermediate_size": 14336,
  "num_key_value_heads": 8, "sliding_window": 4096})";

constexpr std::string_view mixtral_defaults = R"({
  "sliding_window": null, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts": 8,
  "num_experts_per_tok": 2})";

}  // namespace

ModelFamily llama_family() {
  ModelFamily family{"llama", build_llama};
  family.hf.model_types = {
      {.name = "llama", .defaults = {llama_defaults}, .tokenizer = HfTokenizer{}},
      {"mistral", {mistral_defaults}, LayerPattern{}},
      {"ministral", {mistral_defaults}, LayerPattern{}},
      {.name = "mixtral",
       .defaults = {mixtral_defaults, mistral_defaults},
       .layers = LayerPattern{},
       .has_experts = true},
  };
  family.hf.tokenizer = mistral_tokenizer;
  family.hf.biases = {attention_bias, mlp_bias};
  family.hf.tensors = {
      {"layers.#.block_sparse_moe.gate", "layers.#.router"},
      {"layers.#.block_sparse_moe.experts.#.w1", "layers.#.experts.#.gate"},
      {"layers.#.block_sparse_moe.experts.#.w3", "layers.#.experts.#.up"},
      {"layers.#.block_sparse_moe.experts.#.w2", "layers.#.experts.#.down"},
  };

  family.gguf.architectures = {{.name = "llama", .has_experts = true}};
  family.gguf.defaults = R"({"expert_count": 0})";
  family.gguf.adjacent_pairs = true;
  // The first Mixtral files hold their experts one by one.
  family.gguf.tensors = {
      {"blk.#.ffn_gate.#", "layers.#.experts.#.gate"},
      {"blk.#.ffn_up.#", "layers.#.experts.#.up"},
      {"blk.#.ffn_down.#", "layers.#.experts.#.down"},
  };
  return family;
}

}  // namespace tenon
