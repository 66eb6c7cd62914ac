#include "core/models/pooled_head.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/graph/float_rows.hpp"

namespace tenon {
namespace {

using HeadActivation = EmbeddingConfig::Activation;

double activated(HeadActivation activation, double x) {
  switch (activation) {
    case HeadActivation::tanh: return std::tanh(x);
    case HeadActivation::relu: return x < 0 ? 0 : x;
    case HeadActivation::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case HeadActivation::silu: return x / (1 + std::exp(-x));
    case HeadActivation::none: break;
  }
  return x;
}

void normalize_layer(std::span<double> x, std::span<const float> gain, double epsilon) {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  for (double& value : x) value -= mean;
  const double variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
  for (size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / std::sqrt(variance + epsilon);
}

std::vector<float> values_of(const std::optional<Tensor>& tensor) {
  return tensor ? float_rows(*tensor, 0, tensor->rows) : std::vector<float>();
}

}  // namespace

std::vector<PooledLayer> pooled_layers(Inventory& tensors, const ModelConfig& config) {
  const EmbeddingConfig& embedding = config.embedding.value();
  std::vector<PooledLayer> layers;
  uint32_t width = config.hidden;
  const auto add = [&](std::string_view role, uint32_t outputs, HeadActivation activation) {
    layers.push_back({tensors.weight(role, outputs, width),
                      tensors.bias(role, outputs, Bias::optional), activation});
    width = outputs;
  };
  // A reranker may end in a Dense module.
  const bool has_classifier =
      embedding.labels > 0 && (embedding.dense.empty() || tensors.has("classifier"));
  for (size_t i = 0; i < embedding.dense.size(); ++i) {
    const std::string role = EmbeddingConfig::dense_role(i);
    const bool gives_labels =
        embedding.labels > 0 && !has_classifier && i + 1 == embedding.dense.size();
    add(role, gives_labels ? embedding.labels : tensors.rows_of(role), embedding.dense[i]);
  }
  if (!has_classifier) return layers;
  if (tensors.has("classifier_dense")) {
    add("classifier_dense", width, embedding.classifier_activation);
    if (tensors.has("classifier_norm")) {
      layers.back().norm_gain = tensors.weight("classifier_norm", 1, width);
      layers.back().norm_bias = tensors.bias("classifier_norm", width, Bias::optional);
    }
  }
  add("classifier", embedding.labels, HeadActivation::none);
  return layers;
}

PooledHead::PooledHead(const Checkpoint& checkpoint)
    : outputs_(checkpoint.config.hidden), epsilon_(checkpoint.config.norm_epsilon) {
  Inventory tensors(checkpoint);
  for (const PooledLayer& layer : pooled_layers(tensors, checkpoint.config)) {
    layers_.push_back({values_of(layer.weight), values_of(layer.bias), layer.activation,
                       values_of(layer.norm_gain), values_of(layer.norm_bias)});
    outputs_ = layer.weight.rows;
  }
}

uint64_t PooledHead::bytes() const {
  uint64_t weights = 0;
  for (const Layer& layer : layers_) weights += layer.weight.size();
  return weights * sizeof(float);
}

std::vector<double> PooledHead::apply(std::vector<double> x) const {
  for (const Layer& layer : layers_) {
    std::vector<double> y(layer.weight.size() / x.size());
    for (size_t i = 0; i < y.size(); ++i) {
      const double bias = layer.bias.empty() ? 0 : layer.bias[i];
      const double sum =
          std::transform_reduce(x.begin(), x.end(), &layer.weight[i * x.size()], bias);
      y[i] = activated(layer.activation, sum);
    }
    if (!layer.norm_gain.empty()) normalize_layer(y, layer.norm_gain, epsilon_);
    for (size_t i = 0; i < layer.norm_bias.size(); ++i) y[i] += layer.norm_bias[i];
    x = std::move(y);
  }
  return x;
}

}  // namespace tenon
