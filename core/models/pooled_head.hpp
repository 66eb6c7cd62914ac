#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/models/inventory.hpp"

namespace tenon {

/// A dense layer on a pooled vector, with its activation, and perhaps a layer norm after that.
struct PooledLayer {
  Tensor weight;
  std::optional<Tensor> bias;
  EmbeddingConfig::Activation activation = EmbeddingConfig::Activation::none;
  std::optional<Tensor> norm_gain;
  std::optional<Tensor> norm_bias;
};

/// Takes and checks the tensors of sentence-transformers' Dense modules, and then those of a
/// reranker: "classifier_dense" and "classifier_norm", which are optional, and "classifier".
std::vector<PooledLayer> pooled_layers(Inventory& tensors, const ModelConfig& config);

/// The layers between an embedding model's pooling and its result. They run once for a text, and
/// not for each row, so the host computes them.
class PooledHead {
 public:
  /// Reads the weights.
  explicit PooledHead(const Checkpoint& checkpoint);

  bool is_empty() const { return layers_.empty(); }
  uint32_t outputs() const { return outputs_; }
  uint64_t bytes() const;

  std::vector<double> apply(std::vector<double> x) const;

 private:
  /// An absent vector is empty.
  struct Layer {
    std::vector<float> weight;
    std::vector<float> bias;
    EmbeddingConfig::Activation activation;
    std::vector<float> norm_gain;
    std::vector<float> norm_bias;
  };

  std::vector<Layer> layers_;
  uint32_t outputs_;
  double epsilon_;
};

}  // namespace tenon
