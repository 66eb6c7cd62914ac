#include "core/models/model_builder.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/graph/ports.hpp"
#include "core/models/outliers.hpp"
#include "core/models/pooled_head.hpp"
#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const CacheOptions& cache)
    : config(checkpoint.config),
      tensors(checkpoint),
      program(config.is_encoder ? "encoder" : "decoder"),
      source_(checkpoint.source),
      splits_outliers_(checkpoint.splits_outliers),
      cache_(cache) {
  if (config.is_encoder && cache_.window != 0) {
    fail(ErrorKind::invalid_argument,
         "{} computes each text in one step, so its cache cannot have a window", source_);
  }
  if (cache_.context > long_rope_start(config)) {
    long_rope_masks_ = {program.add_input(ports::is_short_rope, 1),
                        program.add_input(ports::is_long_rope, 1)};
  }
}

Program ModelBuilder::finish(const std::function<void()>& build) {
  try {
    build();
  } catch (const Error& error) {
    // The graph reports a malformed node as a bad argument, but here the file's config caused it.
    if (error.kind() != ErrorKind::invalid_argument) throw;
    fail(ErrorKind::invalid_file, "{}: its sizes do not fit together: {}", source_, error.what());
  }
  tensors.expect_all_used();
  return std::move(program);
}

void ModelBuilder::enter_layer(std::optional<uint32_t> layer) {
  layer_ = layer;
  tensors.enter_layer(layer);
  graph.enter_layer(layer);
  taken_weights_.clear();
  if (!layer) return;
  heads_ = config.heads_of(*layer);
  if (heads_.kv_heads == 0 || heads_.heads % heads_.kv_heads != 0 ||
      uint64_t{heads_.heads} * heads_.head_dim > INT32_MAX) {
    fail(ErrorKind::invalid_file, "{}: no model has {} heads and {} key heads of size {}", source_,
         heads_.heads, heads_.kv_heads, heads_.head_dim);
  }
}

WeightId ModelBuilder::add_weight(const Tensor& tensor) {
  if (!repeats_layers || !layer_) return graph.add_weight(tensor);
  std::vector<WeightId>& known = layer_weights_[{*layer_, tensor.name}];
  const size_t index = taken_weights_[tensor.name]++;
  if (index == known.size()) known.push_back(graph.add_weight(tensor));
  return known[index];
}

WeightId ModelBuilder::vector(std::string_view role, uint32_t columns) {
  return add_weight(tensors.weight(role, 1, columns));
}

Affine ModelBuilder::affine(const Matrix& matrix) {
  const bool tied = matrix.role == "head" && !tensors.has("head") &&
                    matrix.weight.encoding == graph.weight(embedding_).encoding;
  Affine product{tied ? embedding_ : add_weight(matrix.weight)};
  if (matrix.bias) product.bias = add_weight(reshaped(*matrix.bias, matrix.bias->rows));
  return product;
}

Operand ModelBuilder::embed_tokens() {
  embedding_ =
      graph.add_weight(tensors.weight("token_embedding", config.vocabulary, config.hidden));
  return graph.embed("token_embedding", embedding_, {TENON_EMBED_BY_TOKEN});
}

Operand ModelBuilder::with_images(Operand x) {
  if (!config.images.is_enabled) return x;
  image_features_ = program.add_image_input((1 + config.images.deepstack_layers) * x.columns);
  return graph.supply_rows("images", x, image_features_.slice(0, x.columns),
                           {TENON_SUPPLY_REPLACES});
}

Operand ModelBuilder::add_deepstack(Operand x) {
  if (!config.images.is_enabled || *layer_ >= config.images.deepstack_layers) return x;
  Operand features = image_features_.slice((1 + *layer_) * x.columns, x.columns);
  if (graph.rows_of(x) != RowSet::all) features = graph.select_rows("select_deepstack", features);
  return graph.supply_rows("deepstack", x, features, {TENON_SUPPLY_ADDS});
}

Operand ModelBuilder::embed(std::string_view role, uint32_t rows, uint32_t columns,
                            uint32_t index) {
  return graph.embed(role, graph.add_weight(tensors.weight(role, rows, columns)), {index});
}

Operand ModelBuilder::by_position(std::string_view name,
                                  std::function<float(uint32_t position)> value) {
  const uint32_t positions = cache_.context > 0 ? cache_.context : config.context;
  const auto read = [value = std::move(value)](size_t position, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(sizeof(float))) {
      const float entry = value(static_cast<uint32_t>(position++));
      std::memcpy(out.data(), &entry, sizeof entry);
    }
  };
  const WeightId table = graph.add_weight({std::string(name), &f32_encoding(), positions, 1, read});
  return graph.embed(name, table, {TENON_EMBED_BY_POSITION});
}

Operand ModelBuilder::rms_norm(std::string_view role, Operand x, std::optional<uint32_t> width) {
  const uint32_t run = width.value_or(x.columns);
  return graph.norm(role, x, {vector(role, run)}, {TENON_NORM_RMS, run, config.norm_epsilon});
}

Operand ModelBuilder::unweighted_norm(std::string_view name, Operand x, uint32_t width) {
  return graph.norm(name, x, {graph.add_constant(1, width)},
                    {TENON_NORM_RMS, width, config.norm_epsilon});
}

Operand ModelBuilder::layer_norm(std::string_view role, Operand x, std::optional<float> epsilon,
                                 Bias bias) {
  Affine gain{vector(role, x.columns)};
  if (const auto found = tensors.bias(role, x.columns, bias)) gain.bias = graph.add_weight(*found);
  return graph.norm(role, x, gain,
                    {TENON_NORM_LAYER, x.columns, epsilon.value_or(config.norm_epsilon)});
}

Operand ModelBuilder::scale(std::string_view name, Operand x, double factor) {
  return graph.mul_by_vector(name, x, graph.add_constant(static_cast<float>(factor)));
}

std::vector<Operand> ModelBuilder::multiply(std::string_view name, Operand x,
                                            std::span<const Matrix> matrices) {
  std::vector<Affine> products;
  products.reserve(matrices.size());
  for (const Matrix& matrix : matrices) products.push_back(affine(matrix));
  std::vector<Operand> results = graph.linear(name, x, products);
  for (size_t i = 0; i < results.size(); ++i) {
    const Matrix& matrix = matrices[i];
    if (matrix.scale != 1) results[i] = scale(matrix.role + "_scale", results[i], matrix.scale);
    results[i] = adapt(matrix, x, results[i]);
  }
  return results;
}

Operand ModelBuilder::project(std::string_view role, Operand x, uint32_t outputs, Bias bias) {
  const Matrix matrix = tensors.matrix(role, outputs, x.columns, bias);
  return multiply(role, x, {&matrix, 1}).front();
}

std::vector<Operand> ModelBuilder::project(std::string_view joined, Operand x,
                                           std::initializer_list<Inventory::Part> parts,
                                           Bias bias) {
  return multiply(joined, x, tensors.matrices(joined, parts, x.columns, bias));
}

Operand ModelBuilder::multiply_heads(std::string_view name, Operand x,
                                     std::span<const Matrix> matrices) {
  std::vector<Affine> products;
  std::vector<float> scales;
  for (const Matrix& matrix : matrices) {
    products.push_back(affine(matrix));
    scales.push_back(matrix.scale);
  }
  const Operand y = graph.linear_by_head(name, x, products);
  if (std::ranges::count(scales, 1.0F) == std::ssize(scales)) return y;
  const std::string scale_name = fmt::format("{}_scale", name);
  return graph.mul_by_vector(scale_name, y,
                             graph.add_weight(tensor_from_floats(scale_name, scales)));
}

Heads ModelBuilder::project_heads(Operand x, Bias bias) {
  const uint32_t queries = config.heads * heads_.head_dim;
  const uint32_t keys = heads_.kv_heads * heads_.head_dim;
  const auto qkv = project("qkv", x, {{"query", queries}, {"key", keys}, {"value", keys}}, bias);
  return {qkv[0], qkv[1], qkv[2]};
}

std::pair<Heads, Operand> ModelBuilder::project_gated_heads(Operand x, uint32_t gates) {
  const uint32_t keys = heads_.kv_heads * heads_.head_dim;
  const auto parts = std::to_array<Inventory::Part>(
      {{"query", config.heads * heads_.head_dim}, {"key", keys}, {"value", keys}});
  std::vector<Matrix> matrices = tensors.matrices("qkv", parts, x.columns);
  matrices.push_back(tensors.matrix("attention_gate", gates, x.columns));
  const std::vector<Operand> products = multiply("qkv", x, matrices);
  return {{products[0], products[1], products[2]}, products[3]};
}

Heads ModelBuilder::qk_norm(Heads heads) {
  return {rms_norm("query_norm", heads.queries, heads_.head_dim),
          rms_norm("key_norm", heads.keys, heads_.head_dim), heads.values};
}

Operand ModelBuilder::adapt(const Matrix& matrix, Operand x, Operand product) {
  if (matrix.adapters.empty()) return product;
  std::vector<std::optional<LowRank>> adapters;
  for (const auto& factors : matrix.adapters) {
    adapters.emplace_back();
    if (factors) adapters.back() = {add_weight(factors->down), add_weight(factors->up)};
  }
  return graph.lora(matrix.role + "_lora", x, product, adapters);
}

tenon_activation_attributes ModelBuilder::activation() const {
  switch (config.activation) {
    case ModelConfig::Activation::gelu_tanh: return {TENON_ACTIVATION_GELU_TANH};
    case ModelConfig::Activation::gelu_erf: return {TENON_ACTIVATION_GELU_ERF};
    case ModelConfig::Activation::relu_squared: return {TENON_ACTIVATION_RELU_SQUARED};
    case ModelConfig::Activation::silu: break;
  }
  return {TENON_ACTIVATION_SILU};
}

Operand ModelBuilder::activate(Operand x, std::optional<Operand> factor) {
  return graph.activation("activation", x, factor, activation());
}

Operand ModelBuilder::convolve(std::string_view role, Operand x) {
  Affine filter{vector(role, config.conv_kernel * x.columns)};
  if (const auto bias = tensors.bias(role, x.columns, Bias::optional))
    filter.bias = graph.add_weight(*bias);
  return graph.causal_conv1d(role, x, filter, {config.conv_kernel});
}

/// The op takes one set of frequencies, but a step may hold sequences on both sides of LongRoPE's
/// original context. So each row is rotated both ways, and masks keep one result, exactly.
Operand ModelBuilder::rope(std::string_view name, Operand x) {
  if (!long_rope_masks_ || heads_.rope.long_divisors.empty()) return rotate(name, x, false);
  const auto masked = [&](bool long_rope, Operand mask) {
    const std::string stem = fmt::format("{}_{}", name, long_rope ? "long" : "short");
    const Operand rotated = rotate(stem, x, long_rope);
    if (graph.rows_of(x) != RowSet::all) mask = graph.select_rows(stem + "_rows", mask);
    return graph.mul(stem + "_masked", rotated, mask);
  };
  const Operand by_short_factors = masked(false, long_rope_masks_->is_short);
  return graph.add(name, by_short_factors, masked(true, long_rope_masks_->is_long));
}

Operand ModelBuilder::rotate(std::string_view name, Operand x, bool long_rope) {
  const RopeConfig& settings = heads_.rope;
  const WeightId weight = frequencies(rope_frequencies(settings, long_rope));
  const bool is_adjacent = settings.adjacent_pairs || always_rotates_adjacent_pairs;
  return graph.rope(name, x, weight,
                    {is_adjacent ? TENON_ROPE_ADJACENT : TENON_ROPE_HALVES, heads_.head_dim,
                     static_cast<float>(settings.attention_factor)},
                    rope_axes(graph.weight(weight).columns));
}

std::vector<float> ModelBuilder::fixed_frequencies() const {
  if (!config.rope.long_divisors.empty())
    fail(ErrorKind::unsupported, "{}: there is no support for LongRoPE with an indexer", source_);
  return rope_frequencies(config.rope);
}

WeightId ModelBuilder::frequencies(std::vector<float> values) {
  const auto [known, is_new] = frequencies_.try_emplace(std::move(values));
  if (is_new)
    known->second = graph.add_weight(tensor_from_floats("rope_frequencies", known->first));
  return known->second;
}

/// Text has the same position on each axis, so without images it needs none.
std::optional<WeightId> ModelBuilder::rope_axes(size_t pairs) {
  const std::vector<uint32_t>& sections = config.images.rope_sections;
  if (!config.images.is_enabled || sections.empty()) return std::nullopt;
  const auto [known, is_new] = rope_axes_.try_emplace(pairs);
  if (!is_new) return known->second;
  std::vector<float> axes(pairs, TENON_AXIS_TIME);
  for (size_t pair = 0; pair < pairs; ++pair) {
    const size_t axis = pair % TENON_AXES;
    if (pair / TENON_AXES < sections[axis]) axes[pair] = static_cast<float>(axis);
  }
  return known->second = graph.add_weight(tensor_from_floats("rope_axes", axes));
}

Heads ModelBuilder::rope(Heads heads) {
  return {rope("query_rope", heads.queries), rope("key_rope", heads.keys), heads.values};
}

float ModelBuilder::attention_scale() const {
  if (config.attention_scale != 0) return config.attention_scale;
  return static_cast<float>(1 / std::sqrt(heads_.head_dim));
}

PoolId ModelBuilder::cache(Operand keys, Operand values) {
  const PoolId pool =
      graph.add_pool({cache_.format, heads_.kv_heads, heads_.head_dim, retention()});
  graph.kv_write("kv_write", keys, values, pool);
  return latest_pools_[window()] = pool;
}

PoolId ModelBuilder::cache_latents(std::string_view name, Operand entries,
                                   const LatentLayout& layout) {
  const std::string_view format = cache_.format;
  if (format != TENON_STATE_KV_F16 && format != TENON_STATE_KV_F32) {
    fail(ErrorKind::unsupported,
         "{} has latent or sparse attention, whose cache cannot be quantized; use the KV type f16 "
         "or f32",
         source_);
  }
  if (cache_.window != 0 && layout.window == 0 && !layout.may_evict) {
    fail(ErrorKind::unsupported,
         "{} has sparse or compressed attention, so its cache cannot have a window", source_);
  }
  const PoolId pool = graph.add_pool(
      {.format = format == TENON_STATE_KV_F16 ? TENON_STATE_LATENT_F16 : TENON_STATE_LATENT_F32,
       .heads = layout.heads,
       .head_dim = entries.columns / layout.heads,
       .retention = layout.window != 0 ? Retention{layout.window} : retention(),
       .stride = layout.stride});
  graph.latent_write(name, entries, pool);
  return pool;
}

Operand ModelBuilder::attend(const Heads& heads, const ScoreWeights& weights) {
  cache(heads.keys, heads.values);
  return attend_to_cache(heads.queries, weights);
}

Operand ModelBuilder::attend_to_cache(Operand queries, const ScoreWeights& weights) {
  const auto pool = latest_pools_.find(window());
  if (pool == latest_pools_.end()) {
    fail(ErrorKind::invalid_file,
         "{}: layer {} shares its keys and values, but no earlier layer has its window", source_,
         *layer_);
  }
  const Retention kept = retention();
  return graph.attention("attention", queries, pool->second,
                         {config.heads, config.is_encoder ? window() : kept.window,
                          attention_scale(), kept.leading, config.attention_cap, sees_ahead()},
                         weights.sinks, weights.relative_bias);
}

uint32_t ModelBuilder::sees_ahead() const {
  using enum ImageInput::TwoWay;
  if (config.is_encoder) return TENON_AHEAD_SEQUENCE;
  const ImageInput& images = config.images;
  const bool is_two_way =
      images.two_way == everywhere || (images.two_way == in_sliding_layers && window() > 0);
  return images.is_enabled && is_two_way ? TENON_AHEAD_SPAN : TENON_AHEAD_NOTHING;
}

Retention ModelBuilder::retention() const {
  if (config.is_encoder) return {};  // A text is one step, which needs all its pages.
  if (window() > 0 || cache_.window == 0) return {.window = window()};
  return {.window = cache_.window, .leading = cache_.leading};
}

Operand ModelBuilder::select_output_rows(std::string_view name, Operand x) {
  const bool caches_are_written = *layer_ + 1 + num_kv_shared_layers >= config.layers;
  const bool has_all_rows = graph.rows_of(x) == RowSet::all;
  return caches_are_written && has_all_rows ? graph.select_rows(name, x) : x;
}

Operand ModelBuilder::add_attention(Operand x, Operand attention, Bias bias,
                                    std::string_view role) {
  x = select_output_rows("select_residual", x);
  attention = select_output_rows("select_attention", attention);
  return graph.add("attention_residual", x, project(role, attention, config.hidden, bias));
}

Operand ModelBuilder::multiply_outliers_apart(const Matrix& matrix, Operand x, const Tensor& gain) {
  const auto [mask, selector, columns] = split_outliers(matrix.weight, gain);
  const std::string& name = matrix.role;
  const Operand outliers = graph.linear(name + "_outliers", x, {add_weight(selector)});
  const Operand others = graph.mul_by_vector(name + "_others", x, add_weight(mask));
  const Operand narrow = graph.linear(name + "_of_outliers", outliers, {add_weight(columns)});
  Operand sum = graph.add(name + "_sum", graph.linear(name, others, affine(matrix)), narrow);
  if (matrix.scale != 1) sum = scale(name + "_scale", sum, matrix.scale);
  return adapt(matrix, x, sum);
}

Operand ModelBuilder::head(Operand x, std::string_view outlier_norm) {
  const bool gives_logits =
      !config.embedding || (config.reranks() && config.embedding->dense.empty());
  if (gives_logits && logit_factor != 1) x = scale("logit_scale", x, logit_factor);
  if (config.embedding) {
    if (!config.reranks() || tensors.has("head")) tensors.ignore("head");
    pooled_layers(tensors, config);
    return x;
  }
  const Matrix matrix = tensors.matrix("head", config.vocabulary, config.hidden, Bias::optional,
                                       tensors.has("head") ? "" : "token_embedding");
  const bool splits =
      splits_outliers_ && !outlier_norm.empty() && matrix.weight.encoding->block_weights > 1;
  const Operand logits =
      splits ? multiply_outliers_apart(matrix, x, tensors.weight(outlier_norm, 1, x.columns))
             : multiply("head", x, {&matrix, 1}).front();
  if (config.logit_cap == 0) return logits;
  return graph.activation("logit_cap", logits, {}, {TENON_ACTIVATION_SOFT_CAP, config.logit_cap});
}

}  // namespace tenon
