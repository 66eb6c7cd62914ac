// Phi-3 and Phi-4: Llama with fused QKV and gate-up matrices, and often LongRoPE.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

constexpr std::string_view defaults = R"({
  "vocab_size": 32064, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
  "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5})";

}  // namespace

ModelFamily phi3_family() {
  ModelFamily family{"phi3", build_llama};
  family.hf.model_types = {{"phi3", {defaults}, LayerPattern{}}};
  family.hf.tokenizer.ignores_class = true;
  family.gguf.architectures = {{"phi3"}};
  family.gguf.tensors = {{"blk.#.ffn_up", "layers.#.gate_up"}};
  family.gguf.strips_after_token = [](std::string_view token) {
    return token != "<unk>" && token != "<s>" && token != "<|endoftext|>";
  };
  return family;
}

}  // namespace tenon
