#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/graph/graph.hpp"
#include "core/models/cache_options.hpp"
#include "core/models/checkpoint.hpp"

namespace tenon {

/// The parts that families are built from. Tensors are named by their role in the current layer,
/// and each is checked against the shape that the config implies.
class Decoder {
 public:
  enum class Bias { optional, required };

  Decoder(const Checkpoint& checkpoint, const CacheOptions& cache);

  /// What follows belongs to this layer, or to none.
  void enter_layer(std::optional<uint32_t> layer);

  bool has(std::string_view role) const;
  Affine matrix(std::string_view role, uint32_t rows, uint32_t columns, Bias bias = Bias::optional);

  Operand embed_tokens();
  Operand embed_positions();

  /// Normalizes each run of `width` columns; by default, the whole row.
  Operand rms_norm(std::string_view role, Operand x, std::optional<uint32_t> width = {});
  Operand layer_norm(std::string_view role, Operand x);

  /// One product, with the matrix of that role.
  Operand project(std::string_view role, Operand x, uint32_t outputs, Bias bias = Bias::optional);
  Operand activate(Operand x, std::optional<Operand> factor = {});
  Operand rope(std::string_view name, Operand x);

  /// Caches the keys and values, and attends over the layer's window.
  Operand attend(Operand queries, Operand keys, Operand values);

  /// Adds the projected attention to the residual stream `x`. After the last layer's attention, no
  /// row depends on another, so only those that need logits go on.
  Operand add_attention(Operand x, Operand attention, Bias bias = Bias::optional);

  /// The logits, from the embedding if the head is tied to it.
  Operand head(Operand x);

  void expect_all_tensors_used() const;

  const ModelConfig& config;
  Graph graph;

 private:
  std::string key(std::string_view role, std::string_view part) const;
  WeightId tensor(const std::string& key, uint32_t rows, uint32_t columns);
  std::optional<WeightId> bias_of(std::string_view role, uint32_t columns, Bias bias);
  Retention retention() const;

  const Checkpoint& checkpoint_;
  CacheOptions cache_;
  std::optional<uint32_t> layer_;
  std::map<std::string, WeightId> used_;
  std::optional<WeightId> frequencies_;
};

}  // namespace tenon
