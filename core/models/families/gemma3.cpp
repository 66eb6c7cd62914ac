// Gemma 3: QK-norm, and five sliding layers with a RoPE of their own to each global one.
// EmbeddingGemma is the same as an encoder.

#include "core/models/encoder.hpp"
#include "core/models/families/gemma.hpp"

namespace tenon {
namespace {

constexpr std::string_view hf_defaults = R"({
  "vocab_size": 262208, "rope_theta": 1e6, "rope_local_base_freq": 10000})";

// Only Ollama's files leave out the last two.
constexpr std::string_view gguf_defaults = R"({
  "attention.sliding_window_pattern": 6, "rope.freq_base_swa": 10000,
  "attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6})";

void make_images_two_way(const ConfigSource& /*file*/, ModelConfig& config) {
  config.images.two_way = ImageInput::TwoWay::everywhere;
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  make_images_two_way(file, config);
  if (!config.embedding || !file.equals("use_bidirectional_attention", "true")) return;
  config.is_encoder = true;
  centre_windows(config);
}

}  // namespace

ModelFamily gemma3_family() {
  ModelFamily family = gemma_base("gemma3", [](ModelBuilder& m) { return build_gemma(m, true); });
  family.hf.model_types = {{"gemma3_text", {hf_defaults, gemma_defaults}, interleaved_windows()}};
  family.hf.local_theta_key = "rope_local_base_freq";
  family.hf.gain_offset = 1;
  family.hf.read = read_hf;

  family.gguf.architectures = {{"gemma3"}, {.name = "gemma-embedding", .is_encoder = true}};
  family.gguf.defaults = gguf_defaults;
  family.gguf.has_local_rope = true;
  family.gguf.read = [](const ConfigSource& file, ModelConfig& config) {
    infer_27b_attention_scale(config, 62);
    make_images_two_way(file, config);
  };
  return family;
}

}  // namespace tenon
