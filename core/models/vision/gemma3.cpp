// Gemma 3: SigLIP on the whole image, stretched to a square, with average pooling.

#include <cmath>

#include <fmt/core.h>

#include "core/models/vision/tower_builder.hpp"

namespace tenon {
namespace {

std::vector<Operand> build_gemma3_encoder(TowerBuilder& b) {
  const Operand x = b.add_positions(b.project("patch_embedding", b.patches(), b.config.hidden));
  const Operand pooled = b.merge(b.vision_transformer(x)).front();
  return {b.project("projector", b.rms_norm("projector_norm", pooled), b.vision.output)};
}

void read_gemma3(const HfVisionFiles& files, ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  const uint32_t side = c.image_size / c.patch;
  const uint32_t tokens = files.model.integer("mm_tokens_per_image", 1, side * side).value_or(256);
  c.merge = std::max(side / static_cast<uint32_t>(std::sqrt(tokens)), 1U);
  if (files.images.flag("do_pan_and_scan") == true) {
    files.images.refuse("do_pan_and_scan", "there is no support for pan and scan");
  }
  for (const std::string_view key : {"height", "width"}) {
    if (read_size(files.images, "size", key, valid_edge) == c.image_size) continue;
    files.images.reject("size", "the encoder's image_size");
  }
}

}  // namespace

VisionFamily gemma3_vision() {
  using enum TensorForm;
  VisionFamily family{
      "gemma3", {"gemma3"}, build_gemma3_encoder, Positions::grid, Merging::averaged};
  family.tile = [](const VisionConfig& c, Extent /*image*/) {
    return Tiling{{Extent{c.image_size, c.image_size}}};
  };
  family.marker = "<start_of_image>";
  family.image_token = "<image_soft_token>";
  family.text = [](const VisionConfig& /*c*/, const Tiling& /*tiling*/) {
    return fmt::format("\n\n<start_of_image>{}<end_of_image>\n\n", image_run);
  };

  family.fields = tower_fields({12, 768, 3072, 12, 16}, Filter::bilinear);
  family.declare({&VisionConfig::merge, derived, {"projector.scale_factor", 4}, valid_merge});

  family.hf.model_types = {"gemma3"};
  family.hf.image_defaults = R"({
    "resample": 2, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5],
    "size": {"height": 224, "width": 224}})";
  family.hf.tensors = siglip_tensors();
  family.hf.tensors.insert(
      family.hf.tensors.end(),
      {{"multi_modal_projector.mm_soft_emb_norm", "projector_norm", gain},
       {"multi_modal_projector.mm_input_projection_weight", "projector", transposed}});
  family.hf.read = read_gemma3;

  family.gguf.projector_type = "gemma3";
  family.gguf.tensors = {{"mm.soft_emb_norm", "projector_norm"},
                         {"mm.input_projection", "projector", transposed}};
  return family;
}

}  // namespace tenon
