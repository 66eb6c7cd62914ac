// Qwen2 and Qwen2.5: Llama with biases on Q, K and V.

#include "core/models/families/qwen2.hpp"

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  return build_decoder(
      m, [&](Operand x, uint32_t) { return m.attend(m.rope(m.project_heads(x, Bias::required))); });
}

}  // namespace

bool is_upper_layer(const ConfigSource& file, const ModelConfig& /*config*/, uint32_t layer) {
  return layer >= file.required_integer("max_window_layers", 0, max_layers);
}

ModelFamily qwen2_family() {
  ModelFamily family{"qwen2", build};
  family.hf.model_types = {{"qwen2", {qwen2_defaults}, qwen2_windows}};
  family.hf.tokenizer = qwen2_tokenizer;
  family.gguf.architectures = {{"qwen2"}};
  return family;
}

}  // namespace tenon
