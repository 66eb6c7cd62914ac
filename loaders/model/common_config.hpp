#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "core/models/config_limits.hpp"
#include "core/models/model_config.hpp"
#include "loaders/metadata/config_reader.hpp"

// What reading a ModelConfig takes, whichever format it comes from.

namespace tenon {

/// The row of `table` whose `name` is `value`, the setting at `key`. An error lists the names.
template <class Table, class Projection>
auto choose(const ConfigReader& settings, std::string_view key, std::string_view value,
            const Table& table, Projection name) {
  const auto row = std::ranges::find(table, value, name);
  if (row != table.end()) return *row;
  std::vector<std::string_view> names(table.size());
  std::ranges::transform(table, names.begin(), name);
  settings.refuse(key, fmt::format("the supported values are {}", fmt::join(names, ", ")));
}

/// Those of `unsupported` whose keys the family has not read, and so does not honour.
std::vector<ConfigReader::Unsupported> not_honoured(
    const ConfigReader& settings, std::span<const ConfigReader::Unsupported> unsupported);

/// The head size of a config that does not state one.
uint32_t default_head_dim(const ModelConfig& config, std::string_view source);

/// YaRN's mscale: the factor on queries and keys when the context is extended by `factor`.
double yarn_magnitude(double factor, double strength = 1);

/// Lets each token see its whole text, as the setting at `key` asks. Fails unless `model` is an
/// embedding model whose layers all have full attention.
void make_bidirectional(const ConfigReader& settings, std::string_view key, ModelConfig& model);

/// Checks the settings against each other, and lengthens the context to what YaRN is set up for.
void finish_config(ModelConfig& config, bool rotary, std::string_view source);

struct HeadActivationName {
  std::string_view name;
  EmbeddingConfig::Activation activation;
};

inline constexpr auto head_activations = std::to_array<HeadActivationName>({
    {"identity", EmbeddingConfig::Activation::none},
    {"tanh", EmbeddingConfig::Activation::tanh},
    {"relu", EmbeddingConfig::Activation::relu},
    {"gelu", EmbeddingConfig::Activation::gelu},
    {"silu", EmbeddingConfig::Activation::silu},
});

}  // namespace tenon
