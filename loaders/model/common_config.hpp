#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "core/models/model_config.hpp"
#include "loaders/metadata/config_reader.hpp"

// What reading a ModelConfig takes, whichever format it comes from.

namespace tenon {

// Far beyond any published model, and small enough that products of two fit in 64 bits with room.
inline constexpr uint32_t max_layers = 1 << 12;
inline constexpr uint32_t max_heads = 1 << 12;
inline constexpr uint32_t max_head_dim = 1 << 12;
inline constexpr uint32_t max_experts = 1 << 12;
inline constexpr uint32_t max_taps = 1 << 6;
inline constexpr uint32_t max_width = 1 << 24;  ///< Vocabulary, hidden and feed-forward sizes.
inline constexpr uint32_t max_positions = 1 << 30;
inline constexpr double min_epsilon = 1e-30;
inline constexpr double min_theta = 2;
inline constexpr double max_theta = 1e30;
inline constexpr double min_factor = 1e-6;  ///< For scales, caps and thresholds.
inline constexpr double max_factor = 1e9;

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

/// `settings` with a family's defaults, which may have gaps.
ConfigReader with_defaults(ConfigReader settings, std::span<const std::string_view> defaults);

/// A scale or a bound, or 0 if the family or the file has none.
float optional_factor(const ConfigReader& settings, std::string_view key);

/// The head size of a config that does not state one.
uint32_t default_head_dim(const ModelConfig& config, std::string_view source);

/// How much YaRN lengthens queries and keys when positions are stretched by `factor`.
double yarn_magnitude(double factor, double strength = 1);

/// Lets each token see its whole text, as the setting at `key` asks. Fails unless `model` is an
/// embedding model whose layers all have full attention.
void make_bidirectional(const ConfigReader& settings, std::string_view key, ModelConfig& model);

/// Checks the settings against each other, and lengthens the context to what YaRN is set up for.
void finish_config(ModelConfig& config, bool rotary, std::string_view source);

}  // namespace tenon
