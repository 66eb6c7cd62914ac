// SmolLM3: Llama with no positional encoding (NoPE) in every fourth layer.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

/// The interval of the published models, and the only one that llama.cpp runs.
constexpr int usual_interval = 4;

struct SmolLm3Config {
  uint32_t no_rope_layer_interval = usual_interval;
  std::vector<uint32_t> no_rope_layers;  ///< Overrides the interval. Despite the name, 0 is NoPE.
};

bool is_nope(const ModelConfig& config, uint32_t layer) {
  const auto& [interval, listed] = config.own<SmolLm3Config>();
  return listed.empty() ? (layer + 1) % interval == 0 : listed[layer] == 0;
}

Operand build(ModelBuilder& m) {
  return build_decoder(m, [&](Operand x, uint32_t layer) {
    const Heads heads = m.project_heads(x);
    return m.attend(is_nope(m.config, layer) ? heads : m.rope(heads));
  });
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  if (const auto has_rope = file.flags("attention.rope_pattern", read_block_count(file))) {
    config.own<SmolLm3Config>().no_rope_layers.assign(has_rope->begin(), has_rope->end());
  }
}

/// llama.cpp ignores `attention.rope_pattern` here, so it would run any other pattern wrongly.
void check_nope_layers(const ModelConfig& config, ConfigSink& file) {
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    if (is_nope(config, layer) != ((layer + 1) % usual_interval == 0)) {
      file.refuse("its no_rope_layers, which are not every fourth layer");
    }
  }
}

/// If there is a sliding window, the NoPE layers have it.
bool slides(const ConfigSource& /*file*/, const ModelConfig& config, uint32_t layer) {
  return is_nope(config, layer);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 128256, "max_position_embeddings": 32768, "num_hidden_layers": 36,
  "hidden_size": 2048, "intermediate_size": 11008, "num_attention_heads": 16,
  "num_key_value_heads": 4, "rope_theta": 2e6, "tie_word_embeddings": true})";

}  // namespace

ModelFamily smollm3_family() {
  using C = SmolLm3Config;
  ModelFamily family{"smollm3", build};
  family.declare({&C::no_rope_layer_interval,
                  {"no_rope_layer_interval", usual_interval},
                  derived,
                  {1, max_layers}});
  family.declare({&C::no_rope_layers, nullable("no_rope_layers"), derived, {0, 1}});
  family.hf.model_types = {{"smollm3",
                            {defaults},
                            LayerPattern{.includes = slides, .enabled_by = "use_sliding_window"}}};
  family.hf.biases = {attention_bias, mlp_bias};
  family.gguf.architectures = {{"smollm3"}};
  family.gguf.adjacent_pairs = true;
  family.gguf.read = read_gguf;
  family.gguf.write = check_nope_layers;
  return family;
}

}  // namespace tenon
