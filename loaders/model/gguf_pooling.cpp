#include "loaders/model/gguf_pooling.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

EmbeddingConfig::Activation activation_at(const ConfigReader& settings, std::string_view key,
                                          std::string_view usual) {
  const std::string name = settings.text(key).value_or(std::string(usual));
  return choose(settings, key, name, head_activations, &HeadActivationName::name).activation;
}

void read_classifier(const ConfigReader& settings, bool is_encoder, EmbeddingConfig& config) {
  using enum EmbeddingConfig::Pooling;
  const auto type = settings.integer("classifier.pooling_type", 1, rank_pooling - 1);
  config.pooling = type ? EmbeddingConfig::Pooling(*type - 1) : is_encoder ? first : last;
  config.classifier_activation = activation_at(settings, "classifier.activation", "tanh");

  constexpr std::string_view key = "classifier.output_labels";
  const auto labels = settings.texts(key).value_or(std::vector<std::string>());
  config.labels = labels == std::vector<std::string>{"yes", "no"} ? 2 : 1;
  if (labels.size() > config.labels) {
    settings.refuse(key, "there is no support for classifiers; a reranker has one label");
  }
}

}  // namespace

std::optional<EmbeddingConfig> read_gguf_pooling(const GgufFile& file, const ConfigReader& settings,
                                                 bool is_encoder) {
  const auto has_weight = [&](std::string_view role) {
    return std::ranges::count(file.tensors(), fmt::format("{}.weight", role), &StoredTensor::name) >
           0;
  };
  // llama.cpp's converter gives a cross-encoder no pooling_type.
  const uint32_t type = settings.integer("pooling_type", 0, rank_pooling).value_or(0);
  const bool reranks = type == rank_pooling || has_weight("cls.output");
  if (type == 0 && !reranks && !is_encoder) return std::nullopt;

  EmbeddingConfig config{.normalizes = false};
  if (reranks) {
    read_classifier(settings, is_encoder, config);
  } else if (type != 0) {
    config.pooling = EmbeddingConfig::Pooling(type - 1);
    // Only our own files and Ollama's say. Most published embedding models do.
    config.normalizes = settings.flag("pooling_normalize").value_or(true);
  }
  for (std::string role; has_weight(role = EmbeddingConfig::dense_role(config.dense.size()));) {
    config.dense.push_back(activation_at(settings, role + "_activation", "identity"));
    settings.ignore(role + "_feat_in");  // The tensors say as much.
    settings.ignore(role + "_feat_out");
  }
  return config;
}

}  // namespace tenon
