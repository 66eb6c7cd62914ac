#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/models/model_builder.hpp"
#include "core/models/vision/vision_family.hpp"

namespace tenon {

namespace ports {

/// Inputs of a vision tower: a tile's patches in each frame, and what is added for their positions.
inline constexpr std::array<std::string_view, 2> patches{"patches", "second_patches"};
inline constexpr std::string_view positions = "positions";

}  // namespace ports

/// The parts that vision encoders are built from, beside those of any transformer.
class TowerBuilder : public ModelBuilder {
 public:
  TowerBuilder(const Checkpoint& encoder, const char* cache_format);

  Operand patches(size_t frame = 0);
  Operand add_positions(Operand x);

  /// Two-dimensional RoPE: the first half of a head's pairs turn with one axis, and the rest with
  /// the other.
  void use_rope(uint32_t pairing, std::array<uint32_t, 2> axes,
                const std::array<std::vector<float>, 2>& frequencies);

  /// Each patch attends to all. The queries and keys are rotated first, if there is a RoPE.
  Operand attend_to_all(Heads heads);

  /// The layers of a ViT such as SigLIP, with layer norms and plain MLPs. Returns their result
  /// after the final norm, and then those of the DeepStack layers.
  std::vector<Operand> vision_transformer(Operand x);

  /// Two matmuls with an exact GELU between them, to the decoder's width.
  Operand projector_mlp(std::string_view first, std::string_view second, Operand x, uint32_t width);

  /// Ends the tower with these results, and begins the projector with them merged.
  std::vector<Operand> merge(const std::vector<Operand>& results);

  const VisionConfig& vision;

 private:
  struct Rope {
    WeightId frequencies;
    WeightId axes;
    tenon_rope_attributes attributes;
  };

  const Checkpoint& encoder_;
  const char* cache_format_;
  std::optional<Rope> rope_;
  std::optional<PoolId> pool_;  ///< No layer needs another's keys, so all share it.
};

/// The frequencies of plain RoPE over `dimensions`, at the encoder's theta.
std::vector<float> tower_frequencies(const ModelConfig& config, uint32_t dimensions);

/// The names of SigLIP's tensors in Hugging Face files.
std::vector<TensorName> siglip_tensors();

}  // namespace tenon
