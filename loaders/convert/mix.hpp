#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/graph/encoding.hpp"
#include "core/models/model_config.hpp"

namespace tenon {

/// What a matrix does, as far as a mix cares.
enum class MatrixKind { other, head, key, value, attention_output, down };

/// A quantization mix: an encoding for most matrices, and finer ones for the most sensitive.
struct Mix {
  /// A place in a stack of n layers: n * sixteenths / 16, rounded down, plus `layers`.
  struct Depth {
    uint32_t sixteenths = 0;
    uint32_t layers = 0;
  };

  /// Every `stride`th layer from `begin` up to `end`, which is left out.
  struct LayerRange {
    Depth begin;
    Depth end{.layers = UINT32_MAX};
    uint32_t stride = 1;
  };

  /// The models and runs that a raise is for.
  enum class Condition {
    none,
    with_importance,
    without_importance,
    wide_gqa,  ///< Four or more query heads to a key head.
    eight_experts,
  };

  /// A finer encoding for one kind of matrix.
  struct Raise {
    MatrixKind kind;
    std::span<const LayerRange> layers;
    std::string_view encoding;
    Condition condition = Condition::none;
  };

  std::string_view name;
  uint32_t file_type;  ///< GGUF's number for it.
  std::string_view encoding;
  std::span<const Raise> raises;  ///< The last that applies wins.

  /// Before any fallback.
  const Encoding& encoding_for(MatrixKind kind, uint32_t layer, const ModelConfig& config,
                               bool has_importance) const;
};

std::span<const Mix> known_mixes();

/// In either letter case. "Q4_K" stands for Q4_K_M, and so on. Null if there is none.
const Mix* find_mix(std::string_view name);

/// `wanted`, or for rows that its blocks do not divide, the nearest that is no coarser.
const Encoding& fitting_encoding(const Encoding& wanted, uint32_t columns);

}  // namespace tenon
