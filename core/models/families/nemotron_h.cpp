// Nemotron-H, and the Nemotron 2 and 3 lines. Each layer has only one block: Mamba-2, attention
// without positions, an MLP without a gate, or a mixture of such MLPs.

#include <algorithm>
#include <array>

#include "core/models/mamba.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

struct NemotronConfig {
  std::vector<bool> feeds_forward;  ///< Per layer: it has an MLP or experts.
  uint32_t latent = 0;              ///< If not 0, the experts' input is projected to this width.
  MambaConfig mamba;
};

Operand mlp(ModelBuilder& m, Operand x, uint32_t width, const std::string& prefix) {
  return m.project(prefix + "down", m.activate(m.project(prefix + "up", x, width)),
                   m.config.hidden);
}

Operand feed_forward(ModelBuilder& m, Operand x) {
  const ModelConfig& c = m.config;
  if (c.experts.count == 0 || m.tensors.has("down")) return mlp(m, x, c.feed_forward, "");
  const uint32_t latent = c.own<NemotronConfig>().latent;
  Operand routed =
      moe(m, latent > 0 ? m.project("latent_down", x, latent) : x, x, {.is_gated = false});
  if (latent > 0) routed = m.project("latent_up", routed, c.hidden);
  return m.graph.add("all_experts", routed, mlp(m, x, c.experts.shared_width, "shared_"));
}

Operand build(ModelBuilder& m) {
  const auto& c = m.config.own<NemotronConfig>();
  const auto last_mixer = std::find(c.feeds_forward.rbegin(), c.feeds_forward.rend(), false);
  m.num_kv_shared_layers = static_cast<uint32_t>(last_mixer - c.feeds_forward.rbegin());
  Operand x = m.embed_tokens();
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    if (c.feeds_forward[layer]) {
      x = m.select_output_rows("select_residual", x);
      x = m.graph.add("ffn_residual", x, feed_forward(m, m.rms_norm("attention_norm", x)));
      continue;
    }
    const Operand normed = m.rms_norm("attention_norm", x);
    const Mixed mixed = m.config.is_recurrent(layer) ? mamba_mixer(m, normed, c.mamba)
                                                     : Mixed{m.attend(m.project_heads(normed))};
    x = m.add_attention(x, mixed.rows, Bias::optional, mixed.projection);
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
}

/// A letter for each layer: M for Mamba, * for attention, - for an MLP and E for experts.
std::string read_pattern(const ConfigSource& file) {
  static constexpr auto letters =
      std::to_array<std::pair<std::string_view, char>>({{"linear_attention", 'M'},
                                                        {"mamba", 'M'},
                                                        {"full_attention", '*'},
                                                        {"attention", '*'},
                                                        {"mlp", '-'},
                                                        {"moe", 'E'}});
  std::string_view key = file.has("layer_types") ? "layer_types" : "layers_block_type";
  std::string pattern;
  if (const auto types = file.texts(key)) {
    for (const std::string& type : *types) {
      const auto* found = std::ranges::find(letters, type, [](auto each) { return each.first; });
      pattern += found != letters.end() ? found->second : '?';
    }
  } else {
    key = "hybrid_override_pattern";
    pattern = file.text(key).value_or("ME*-");
  }
  if (pattern.empty() || pattern.size() > max_layers ||
      pattern.find_first_not_of("M*-E") != std::string::npos) {
    file.refuse(key, "each layer must be one of Mamba, attention, an MLP or experts");
  }
  return pattern;
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"block_configs", "null", "layers that differ in their sizes"},
      {"mamba_hidden_act", R"("silu")", "another activation in Mamba's layers"},
  });
  file.refuse_any(variants);
  refuse_step_limit(file, "time_step_limit");
  refuse_step_limit(file, "mamba_dt_limit");

  auto& c = config.own<NemotronConfig>();
  const std::string pattern = read_pattern(file);
  config.layers = static_cast<uint32_t>(pattern.size());
  for (const char layer : pattern) {
    config.recurrent.push_back(layer == 'M');
    c.feeds_forward.push_back(layer == '-' || layer == 'E');
  }
  if (pattern.find('E') == std::string::npos) config.experts = {};

  const auto spelled = [&](std::string_view older, std::string_view key) {
    return file.has(older) ? older : key;
  };
  config.conv_kernel = file.required_integer(spelled("mamba_d_conv", "conv_kernel"), 2, max_taps);
  const uint32_t heads = file.required_integer("mamba_num_heads", 1, max_heads);
  c.mamba = {.heads = heads,
             .head_dim = file.required_integer("mamba_head_dim", 1, max_head_dim),
             .state_dim = file.required_integer("ssm_state_size", 1, max_head_dim),
             .groups = file.required_integer(spelled("mamba_n_groups", "n_groups"), 1, heads)};
}

/// A layer without key heads feeds forward if it has a width, and else has Mamba.
void read_gguf(const ConfigSource& file, ModelConfig& config) {
  auto& c = config.own<NemotronConfig>();
  const auto widths = file.integers("feed_forward_length", read_block_count(file), 0, max_width);
  if (!widths) file.reject("feed_forward_length", "a list");
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    c.feeds_forward.push_back(config.recurrent[layer] && (*widths)[layer] > 0);
    if (c.feeds_forward.back()) config.recurrent[layer] = false;
  }
  c.mamba = read_gguf_mamba(file, config);
  config.norm_epsilon =
      static_cast<float>(file.number("attention.layer_norm_rms_epsilon", min_epsilon, 1)
                             .value_or(config.norm_epsilon));
  for (const std::string& key : file.keys()) {
    if (key.starts_with("rope.")) file.ignore(key);  // The converter writes them for no use.
  }
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  const auto& c = config.own<NemotronConfig>();
  std::vector<uint32_t> widths;
  std::vector<uint32_t> kv_heads;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    widths.push_back(c.feeds_forward[layer] ? config.feed_forward : 0);
    kv_heads.push_back(c.feeds_forward[layer] || config.recurrent[layer] ? 0 : config.kv_heads);
  }
  file.set("feed_forward_length", widths);
  file.set("attention.head_count_kv", kv_heads);
  file.set("attention.layer_norm_rms_epsilon", config.norm_epsilon);
  write_gguf_mamba(config, c.mamba, file);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 131072, "max_position_embeddings": 4096, "intermediate_size": 21504,
  "num_key_value_heads": 8, "head_dim": 128, "mamba_num_heads": 128, "mamba_head_dim": 64,
  "ssm_state_size": 128, "n_groups": 8, "conv_kernel": 4, "n_routed_experts": 8,
  "num_experts_per_tok": 2, "moe_intermediate_size": 7688})";

}  // namespace

ModelFamily nemotron_h_family() {
  using enum TensorForm;
  ModelFamily family{"nemotron_h", build};
  family.has_rope = false;
  family.declare({&ModelConfig::layers, derived, {"block_count"}, {1, max_layers}});
  family.declare(layer_norm_epsilon_field({"layer_norm_epsilon", 1e-5}));
  family.declare({&ModelConfig::activation, {"mlp_hidden_act", "relu2"}, always("relu2")});
  family.expert_fields = sigmoid_moe_fields();
  family.declare_for_experts({&ExpertConfig::shared_width,
                              {"moe_shared_expert_intermediate_size", 7688},
                              {"expert_shared_feed_forward_length"},
                              valid_width});
  family.declare_for_experts({&NemotronConfig::latent, nullable("moe_latent_size"),
                              nullable("moe_latent_size"), valid_width});

  family.hf.model_types = {{.name = "nemotron_h", .defaults = {defaults}, .has_experts = true}};
  family.hf.expert_count_key = "n_routed_experts";
  family.hf.biases = {mlp_bias};
  family.hf.prefixes = {"backbone."};
  family.hf.tensors = {
      {"embeddings", "token_embedding"},
      {"norm_f", "final_norm"},
      {"layers.#.norm", "layers.#.attention_norm"},
      {"layers.#.mixer.in_proj", "layers.#.mamba_input"},
      {"layers.#.mixer.conv1d", "layers.#.mamba_filter", filter},
      {"layers.#.mixer.A_log", "layers.#.mamba_decay", log_decay},
      {"layers.#.mixer.dt", "layers.#.mamba_decay"},
      {"layers.#.mixer.D", "layers.#.mamba_skip"},
      {"layers.#.mixer.norm", "layers.#.mamba_norm"},
      {"layers.#.mixer.out_proj", "layers.#.mamba_output"},
      {"layers.#.mixer.q_proj", "layers.#.query"},
      {"layers.#.mixer.k_proj", "layers.#.key"},
      {"layers.#.mixer.v_proj", "layers.#.value"},
      {"layers.#.mixer.o_proj", "layers.#.attention_output"},
      {"layers.#.mixer.up_proj", "layers.#.up"},
      {"layers.#.mixer.down_proj", "layers.#.down"},
      {"layers.#.mixer.gate", "layers.#.router"},
      {"layers.#.mixer.gate.e_score_correction", "layers.#.selection"},
      {"layers.#.mixer.experts.#.up_proj", "layers.#.experts.#.up"},
      {"layers.#.mixer.experts.#.down_proj", "layers.#.experts.#.down"},
      {"layers.#.mixer.experts.up_proj", "layers.#.experts.up", stack},
      {"layers.#.mixer.experts.down_proj", "layers.#.experts.down", stack},
      {"layers.#.mixer.shared_experts.up_proj", "layers.#.shared_up"},
      {"layers.#.mixer.shared_experts.down_proj", "layers.#.shared_down"},
      {"layers.#.mixer.fc1_latent_proj", "layers.#.latent_down"},
      {"layers.#.mixer.fc2_latent_proj", "layers.#.latent_up"},
  };
  family.hf.read = read_hf;

  family.gguf.architectures = {{.name = "nemotron_h", .is_hybrid = true},
                               {.name = "nemotron_h_moe", .has_experts = true, .is_hybrid = true}};
  family.gguf.tensors = {{"blk.#.ffn_latent_down", "layers.#.latent_down"},
                         {"blk.#.ffn_latent_up", "layers.#.latent_up"}};
  add_gguf_mamba_names(family.gguf);
  family.gguf.read = read_gguf;
  family.gguf.before_writing = [](Checkpoint& checkpoint) {
    shape_mamba_for_gguf(checkpoint, checkpoint.config.own<NemotronConfig>().mamba);
  };
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
