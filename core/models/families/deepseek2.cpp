// DeepSeek V2 and V3, Kimi K2 and GLM-4.7-Flash: mixtures with multi-head latent attention (MLA).
//
// Only each token's latent and its rotated key are cached. The matrix that makes a head's keys from
// the latent is absorbed into its query, and the one for its values follows the attention.

#include "core/models/families/deepseek2.hpp"

#include <array>
#include <cmath>

#include "core/models/decoder.hpp"
#include "core/models/roles.hpp"

namespace tenon {
namespace {

Operand latent_norm(ModelBuilder& m, std::string_view role, Operand x) {
  constexpr float epsilon = 1e-6F;  // Whatever the config says of the other norms.
  return m.graph.norm(role, x, {m.vector(role, x.columns)}, {TENON_NORM_RMS, x.columns, epsilon});
}

/// `count` outputs of each head, from its `first` on.
Matrix part_of_heads(const Matrix& all, uint32_t heads, uint32_t first, uint32_t count) {
  const uint64_t head_size = all.weight.rows / heads;
  return all.gather_outputs(heads * count, [=](uint64_t output) {
    return output / count * head_size + first + output % count;
  });
}

/// For each head, from the query's unrotated part to the latent, and from the latent to the value.
std::array<std::vector<Matrix>, 2> absorbed_matrices(ModelBuilder& m) {
  const auto& c = m.config.own<MlaConfig>();
  const uint32_t heads = m.config.heads;
  const uint32_t latent = m.config.latent_dim;
  if (m.tensors.has("key_up")) {
    if (m.tensors.has("latent_up")) m.tensors.ignore("latent_up");  // Some files have both forms.
    return {m.tensors.stack("key_up", heads, latent, c.nope_dim),
            m.tensors.stack("value_up", heads, c.value_dim, latent)};
  }
  std::array<std::vector<Matrix>, 2> matrices;
  for (const Matrix& both : m.tensors.stack("latent_up", heads, c.nope_dim + c.value_dim, latent)) {
    matrices[0].push_back({.role = both.role,
                           .weight = transposed(both.outputs(0, c.nope_dim).weight, c.nope_dim),
                           .scale = both.scale});
    matrices[1].push_back(both.outputs(c.nope_dim, c.value_dim));
  }
  return matrices;
}

float attention_scale(const ModelConfig& config) {
  const auto& c = config.own<MlaConfig>();
  const double mscale = 1 + 0.1 * c.mscale_all_dim * std::log(std::max(config.rope.factor, 1.0));
  return static_cast<float>(mscale * mscale / std::sqrt(c.nope_dim + config.head_dim));
}

Operand latent_attention(ModelBuilder& m, Operand x, uint32_t layer, const Selector& select) {
  const auto& c = m.config.own<MlaConfig>();
  const uint32_t heads = m.config.heads;
  const uint32_t latent_dim = m.config.latent_dim;
  const uint32_t rope_dim = m.config.head_dim;

  std::vector<Matrix> first{m.tensors.matrix("latent", latent_dim + rope_dim, x.columns)};
  const Matrix queries =
      m.tensors.matrix(c.query_rank != 0 ? "query_up" : "query", heads * (c.nope_dim + rope_dim),
                       c.query_rank != 0 ? c.query_rank : x.columns);
  std::array parts{part_of_heads(queries, heads, 0, c.nope_dim),
                   part_of_heads(queries, heads, c.nope_dim, rope_dim)};
  parts[1].role += "_rotated";
  if (c.query_rank != 0) {
    first.push_back(m.tensors.matrix("query_down", c.query_rank, x.columns));
  } else {
    first.insert(first.end(), parts.begin(), parts.end());
  }
  const std::vector<Operand> products = m.multiply("qkv", x, first);
  std::vector<Operand> query(products.begin() + 1, products.end());
  LatentInputs inputs;
  if (c.query_rank != 0) {
    const Operand query_latent = latent_norm(m, "query_down_norm", products[1]);
    query = m.multiply("query_up", query_latent, parts);
    if (select) inputs.selection = select(x, query_latent, layer);
  }

  const Operand latent = latent_norm(m, "latent_norm", products[0].slice(0, latent_dim));
  const Operand key = m.rope("key_rope", products[0].slice(latent_dim, rope_dim));
  const PoolId pool = m.cache_latents("latent_write", m.graph.concat("entry", {latent, key}),
                                      {.may_evict = !select});

  const auto [to_latent, to_values] = absorbed_matrices(m);
  const Operand absorbed = m.multiply_heads("key_up", query[0], to_latent);
  const Operand whole =
      m.graph.concat("queries", {absorbed, m.rope("query_rope", query[1])}, heads);
  const Retention kept = m.graph.pool(pool).retention;
  const LatentResult attention = m.graph.latent_attention(
      "attention", whole, pool,
      {heads, latent_dim, attention_scale(m.config), kept.window, kept.leading, select ? 1U : 0U},
      inputs);
  return m.multiply_heads("value_up", attention.y, to_values);
}

Operand build(ModelBuilder& m) { return build_mla_decoder(m); }

/// V2 scores by a softmax, which it never normalizes, and may or may not choose by groups.
void read_hf(const ConfigSource& file, ModelConfig& config) {
  read_hf_mla(file, config);
  if (file.text("model_type") != "deepseek_v2") return;
  config.experts.scoring = TENON_SCORE_SOFTMAX;
  if (config.experts.count > 0 && config.experts.norm_topk_prob)
    file.refuse("norm_topk_prob", "transformers and DeepSeek's own code disagree on it in V2");
  const std::string method = file.text("topk_method").value_or("greedy");
  if (method != "greedy" && method != "group_limited_greedy")
    file.refuse("topk_method", "the supported methods are greedy and group_limited_greedy");
  if (method == "greedy") config.experts.groups = config.experts.kept_groups = 1;
}

/// llama.cpp takes the two halves apart, as a stack of matrices each.
void split_latent_up(Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  const auto& c = config.own<MlaConfig>();
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const Matrix both{"", *take_tensor(checkpoint, layer_key(layer, "latent_up.weight"))};
    put_tensor(checkpoint, layer_key(layer, "key_up.weight"),
               transposed(part_of_heads(both, config.heads, 0, c.nope_dim).weight, c.nope_dim));
    put_tensor(checkpoint, layer_key(layer, "value_up.weight"),
               part_of_heads(both, config.heads, c.nope_dim, c.value_dim).weight);
    if (const auto scale = take_tensor(checkpoint, layer_key(layer, "latent_up.scale"))) {
      for (const char* key : {"key_up.scale", "value_up.scale"})
        put_tensor(checkpoint, layer_key(layer, key), *scale);
    }
  }
}

/// The converter states the scores only if config.json does. A softmax has no selection bias.
void settle_scoring(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  if (config.experts.scoring == TENON_SCORE_SOFTMAX &&
      checkpoint.tensors.contains(layer_key(config.layers - 1, "selection.bias"))) {
    config.experts.scoring = TENON_SCORE_SIGMOID;
  }
}

constexpr std::string_view v2_defaults = R"({
  "vocab_size": 102400, "max_position_embeddings": 2048, "intermediate_size": 11008,
  "q_lora_rank": 1536, "n_routed_experts": 64, "n_shared_experts": 2, "moe_intermediate_size": 1407,
  "norm_topk_prob": false})";

constexpr std::string_view glm_defaults = R"({
  "vocab_size": 154880, "max_position_embeddings": 202752, "num_hidden_layers": 47,
  "hidden_size": 2048, "intermediate_size": 10240, "num_attention_heads": 20, "rms_norm_eps": 1e-5,
  "q_lora_rank": 768, "qk_nope_head_dim": 192, "v_head_dim": 256, "n_routed_experts": 64,
  "num_experts_per_tok": 4, "moe_intermediate_size": 1536, "routed_scaling_factor": 1.8,
  "first_k_dense_replace": 1, "num_nextn_predict_layers": 1})";

}  // namespace

Operand build_mla_decoder(ModelBuilder& m, const Selector& select) {
  m.always_rotates_adjacent_pairs = m.config.own<MlaConfig>().interleaves_rope;
  return build_decoder(
      m, [&](Operand x, uint32_t layer) { return latent_attention(m, x, layer, select); });
}

void read_hf_mla(const ConfigSource& /*file*/, ModelConfig& config) {
  config.experts.scoring = TENON_SCORE_SIGMOID;
  config.experts.shared_width = config.own<MlaConfig>().shared_experts * config.experts.width;
  config.kv_heads = 1;
}

void read_gguf_mla(const ConfigSource& file, ModelConfig& config) {
  auto& c = config.own<MlaConfig>();
  config.experts.shared_width = c.shared_experts * config.experts.width;

  // Early files state the heads' sizes. Later ones state the cache's, and the heads' apart.
  const auto head_size = [&](const std::string& key, uint32_t min) {
    file.ignore(key);
    return file.required_integer(file.has(key + "_mla") ? key + "_mla" : key, min, max_head_dim);
  };
  c.nope_dim = head_size("attention.key_length", config.head_dim + 1) - config.head_dim;
  c.value_dim = head_size("attention.value_length", 1);
  file.ignore("attention.head_count_kv");

  // GGUF has a tenth of mscale_all_dim, and takes mscale to equal it.
  const double tenth = file.number("rope.scaling.yarn_log_multiplier", 0, max_factor).value_or(0);
  c.mscale_all_dim = static_cast<float>(10 * tenth);
  if (tenth == 0 || file.has("rope.scaling.yarn_attn_factor")) return;
  config.rope.attention_factor =
      file.number("rope.scaling.attn_factor", min_factor, max_factor).value_or(1);
}

void write_gguf_mla(const ModelConfig& config, ConfigSink& file) {
  const auto& c = config.own<MlaConfig>();
  file.set("attention.key_length", config.latent_dim + config.head_dim);
  file.set("attention.value_length", config.latent_dim);
  file.set("attention.key_length_mla", c.nope_dim + config.head_dim);
  file.set("attention.value_length_mla", c.value_dim);
  if (c.mscale_all_dim == 0) return;
  file.set("rope.scaling.yarn_log_multiplier", c.mscale_all_dim / 10);
  file.set("rope.scaling.attn_factor", static_cast<float>(config.rope.attention_factor));
}

ModelFamily mla_base(std::string_view name, Operand (*build)(ModelBuilder&)) {
  using C = MlaConfig;
  ModelFamily family{.name = name, .build = build, .fields = transformer_fields()};
  family.declare({&ModelConfig::head_dim, {"qk_rope_head_dim", 64}, derived, valid_head_dim});
  family.declare({&ModelConfig::latent_dim,
                  {"kv_lora_rank", 512},
                  {"attention.kv_lora_rank"},
                  valid_head_dim});
  family.declare(
      {&C::query_rank, nullable("q_lora_rank"), nullable("attention.q_lora_rank"), {0, max_width}});
  family.declare({&C::nope_dim, {"qk_nope_head_dim", 128}, derived, valid_head_dim});
  family.declare({&C::value_dim, {"v_head_dim", 128}, derived, valid_head_dim});
  family.declare({&C::interleaves_rope, {"rope_interleave", true}, always(true)});
  family.declare({&C::mscale_all_dim, in_rope_parameters("mscale_all_dim"), derived, valid_factor});
  family.expert_fields = sigmoid_moe_fields();
  family.declare_for_experts({&ExpertConfig::scoring, derived, derived});
  family.declare_for_experts(
      {&ExpertConfig::groups, nullable("n_group"), {"expert_group_count", 1}, {0, max_experts}});
  family.declare_for_experts({&ExpertConfig::kept_groups,
                              nullable("topk_group"),
                              {"expert_group_used_count", 1},
                              {0, max_experts}});
  family.declare_for_experts(
      {&C::shared_experts, nullable("n_shared_experts", 1), {"expert_shared_count"}, {0, 64}});
  family.declare_for_experts(dense_layers_field("first_k_dense_replace", 0));

  family.hf.expert_count_key = "n_routed_experts";
  family.hf.biases = {{"attention_bias", {"query_down", "latent", "attention_output"}}};
  family.hf.tokenizer = {.ignores_class = true};
  family.hf.tensors = {
      {"layers.#.self_attn.q_a_proj", "layers.#.query_down"},
      {"layers.#.self_attn.q_a_layernorm", "layers.#.query_down_norm"},
      {"layers.#.self_attn.q_b_proj", "layers.#.query_up"},
      {"layers.#.self_attn.kv_a_proj_with_mqa", "layers.#.latent"},
      {"layers.#.self_attn.kv_a_layernorm", "layers.#.latent_norm"},
      {"layers.#.self_attn.kv_b_proj", "layers.#.latent_up"},
  };
  family.hf.read = read_hf_mla;

  family.gguf.tensors = {
      {"blk.#.attn_q_a", "layers.#.query_down"},
      {"blk.#.attn_q_a_norm", "layers.#.query_down_norm"},
      {"blk.#.attn_q_b", "layers.#.query_up"},
      {"blk.#.attn_kv_a_mqa", "layers.#.latent"},
      {"blk.#.attn_kv_a_norm", "layers.#.latent_norm"},
      {"blk.#.attn_kv_b", "layers.#.latent_up"},
      {"blk.#.attn_k_b", "layers.#.key_up", TensorForm::stack},
      {"blk.#.attn_v_b", "layers.#.value_up", TensorForm::stack},
  };
  family.gguf.read = read_gguf_mla;
  family.gguf.after_tensors = settle_scoring;
  family.gguf.before_writing = split_latent_up;
  family.gguf.write = write_gguf_mla;
  return family;
}

ModelFamily deepseek2_family() {
  ModelFamily family = mla_base("deepseek2", build);
  family.hf.model_types = {
      {.name = "deepseek_v2", .defaults = {v2_defaults}, .has_experts = true},
      {.name = "deepseek_v3", .defaults = {deepseek_v3_defaults}, .has_experts = true},
      {.name = "kimi_k2", .defaults = {deepseek_v3_defaults}, .has_experts = true},
      {.name = "glm4_moe_lite", .defaults = {glm_defaults}, .has_experts = true},
  };
  family.hf.spare_tensors = {"mm_projector"};
  family.hf.read = read_hf;
  family.gguf.architectures = {{.name = "deepseek2", .has_experts = true}};
  return family;
}

}  // namespace tenon
