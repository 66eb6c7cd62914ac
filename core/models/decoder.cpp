#include "core/models/decoder.hpp"

#include <cmath>

#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {

Decoder::Decoder(const Checkpoint& checkpoint, const CacheOptions& cache)
    : config(checkpoint.config), checkpoint_(checkpoint), cache_(cache) {
  if (config.layers == 0 || config.kv_heads == 0 || config.heads % config.kv_heads != 0 ||
      uint64_t{config.heads} * config.head_dim > INT32_MAX) {
    fail(ErrorKind::invalid_file,
         "{}: no model has {} layers of {} heads and {} key heads of size {}", checkpoint.source,
         config.layers, config.heads, config.kv_heads, config.head_dim);
  }
}

void Decoder::enter_layer(std::optional<uint32_t> layer) {
  layer_ = layer;
  graph.enter_layer(layer);
}

bool Decoder::has(std::string_view role) const {
  return checkpoint_.tensors.contains(key(role, "weight"));
}

Affine Decoder::matrix(std::string_view role, uint32_t rows, uint32_t columns, Bias bias) {
  return {tensor(key(role, "weight"), rows, columns), bias_of(role, rows, bias)};
}

Operand Decoder::embed_tokens() {
  const WeightId table = tensor("token_embedding.weight", config.vocabulary, config.hidden);
  return graph.embed("token_embedding", table, {TENON_EMBED_BY_TOKEN});
}

Operand Decoder::embed_positions() {
  const WeightId table = tensor("position_embedding.weight", config.context, config.hidden);
  return graph.embed("position_embedding", table, {TENON_EMBED_BY_POSITION});
}

Operand Decoder::rms_norm(std::string_view role, Operand x, std::optional<uint32_t> width) {
  const uint32_t run = width.value_or(x.columns);
  return graph.norm(role, x, {tensor(key(role, "weight"), 1, run)},
                    {TENON_NORM_RMS, run, config.norm_epsilon});
}

Operand Decoder::layer_norm(std::string_view role, Operand x) {
  const Affine gain{tensor(key(role, "weight"), 1, x.columns),
                    bias_of(role, x.columns, Bias::required)};
  return graph.norm(role, x, gain, {TENON_NORM_LAYER, x.columns, config.norm_epsilon});
}

Operand Decoder::project(std::string_view role, Operand x, uint32_t outputs, Bias bias) {
  return graph.linear(role, x, matrix(role, outputs, x.columns, bias));
}

Operand Decoder::activate(Operand x, std::optional<Operand> factor) {
  const bool silu = config.activation == ModelConfig::Activation::silu;
  return graph.activation("activation", x, factor,
                          {silu ? TENON_ACTIVATION_SILU : TENON_ACTIVATION_GELU_TANH});
}

Operand Decoder::rope(std::string_view name, Operand x) {
  const RopeConfig& settings = config.rope;
  if (!frequencies_) {
    frequencies_ =
        graph.add_weight(tensor_from_floats("rope_frequencies", rope_frequencies(settings)));
  }
  return graph.rope(name, x, *frequencies_,
                    {settings.adjacent_pairs ? TENON_ROPE_ADJACENT : TENON_ROPE_HALVES,
                     config.head_dim, static_cast<float>(settings.attention_factor)});
}

Operand Decoder::attend(Operand queries, Operand keys, Operand values) {
  const Retention kept = retention();
  const PoolId pool = graph.add_pool({cache_.format, config.kv_heads, config.head_dim, kept});
  const auto scale = static_cast<float>(1 / std::sqrt(config.head_dim));
  graph.kv_write("kv_write", keys, values, pool);
  return graph.attention("attention", queries, pool,
                         {config.heads, kept.window, scale, kept.leading});
}

Retention Decoder::retention() const {
  const uint32_t own = *layer_ < config.windows.size() ? config.windows[*layer_] : 0;
  if (cache_.window == 0) return {.window = own};
  if (own == 0) return {.window = cache_.window, .leading = cache_.leading};
  return {.window = own};
}

Operand Decoder::add_attention(Operand x, Operand attention, Bias bias) {
  if (layer_ == config.layers - 1) {
    x = graph.select_rows("select_residual", x);
    attention = graph.select_rows("select_attention", attention);
  }
  const Operand projected = project("attention_output", attention, config.hidden, bias);
  return graph.add("attention_residual", x, projected);
}

Operand Decoder::head(Operand x) {
  const std::string_view role = has("head") ? "head" : "token_embedding";
  return graph.linear("head", x,
                      {tensor(key(role, "weight"), config.vocabulary, config.hidden),
                       bias_of("head", config.vocabulary, Bias::optional)});
}

void Decoder::expect_all_tensors_used() const {
  for (const auto& [role, unused] : checkpoint_.tensors) {
    if (!used_.contains(role)) {
      fail(ErrorKind::unsupported, "{}: a {} model of {} layers has no use for the tensor {}",
           checkpoint_.source, config.family, config.layers, unused.name);
    }
  }
}

std::string Decoder::key(std::string_view role, std::string_view part) const {
  if (layer_) return fmt::format("layers.{}.{}.{}", *layer_, role, part);
  return fmt::format("{}.{}", role, part);
}

WeightId Decoder::tensor(const std::string& key, uint32_t rows, uint32_t columns) {
  if (const auto used = used_.find(key); used != used_.end()) return used->second;
  const auto found = checkpoint_.tensors.find(key);
  if (found == checkpoint_.tensors.end()) {
    fail(ErrorKind::invalid_file, "{}: a {} model needs a tensor for {}, but there is none",
         checkpoint_.source, config.family, key);
  }
  const Tensor& stored = found->second;
  if (stored.rows != rows || stored.columns != columns) {
    fail(ErrorKind::invalid_file, "{}: tensor {} is {} x {}, but the config implies {} x {}",
         checkpoint_.source, stored.name, stored.rows, stored.columns, rows, columns);
  }
  return used_[key] = graph.add_weight(stored);
}

std::optional<WeightId> Decoder::bias_of(std::string_view role, uint32_t columns, Bias bias) {
  const std::string name = key(role, "bias");
  if (bias == Bias::optional && !checkpoint_.tensors.contains(name)) return std::nullopt;
  return tensor(name, 1, columns);
}

}  // namespace tenon
