// Idefics3 and SmolVLM: SigLIP on square tiles and an overview, with a pixel shuffle.

#include <algorithm>

#include <fmt/core.h>

#include "core/models/vision/tower_builder.hpp"

namespace tenon {
namespace {

std::vector<Operand> build_idefics3(TowerBuilder& b) {
  const Operand x = b.add_positions(b.project("patch_embedding", b.patches(), b.config.hidden));
  return {b.project("projector", b.merge(b.vision_transformer(x)).front(), b.vision.output)};
}

/// With its longer side at `edge`, and the other in proportion, but rounded down.
Extent with_longer_side(Extent size, uint32_t edge) {
  const double ratio = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {static_cast<uint32_t>(edge / ratio), edge};
  return {edge, static_cast<uint32_t>(edge * ratio)};
}

Tiling tile_with_edge(const VisionConfig& c, Extent image, uint32_t edge) {
  constexpr uint32_t largest_edge = 4096;
  const uint32_t side = c.image_size;
  Extent scaled = with_longer_side(image, edge);
  uint32_t& shorter = image.width >= image.height ? scaled.height : scaled.width;
  shorter = std::max(shorter + shorter % 2, 1U);
  if (edge > largest_edge) scaled = with_longer_side(scaled, largest_edge);
  scaled = {std::max(scaled.height, 1U), std::max(scaled.width, 1U)};
  if (!c.splits) return {{scaled, {side, side}}};

  const auto tiles_for = [&](uint32_t pixels) { return std::max((pixels + side - 1) / side, 1U); };
  const Extent stretched =
      with_longer_side(scaled, tiles_for(std::max(scaled.height, scaled.width)) * side);
  const Extent grid{tiles_for(stretched.height), tiles_for(stretched.width)};
  return {{scaled, {grid.height * side, grid.width * side}}, grid};
}

std::string idefics3_text(const VisionConfig& /*c*/, const Tiling& tiling) {
  constexpr std::string_view border = "<fake_token_around_image>";
  std::string text;
  for (uint32_t row = 1; tiling.is_split() && row <= tiling.grid.height; ++row) {
    for (uint32_t column = 1; column <= tiling.grid.width; ++column) {
      text += fmt::format("{}<row_{}_col_{}>{}", border, row, column, image_run);
    }
    text += row < tiling.grid.height ? "\n" : "\n\n";
  }
  return text + fmt::format("{0}<global-img>{1}{0}", border, image_run);
}

void read_idefics3(const HfVisionFiles& files, ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  c.merge = files.model.integer("scale_factor", valid_merge.min, valid_merge.max).value_or(2);
  c.longest_edge = read_size(files.images, "size", "longest_edge", valid_edge);
  c.splits = files.images.flag("do_image_splitting") != false;
  if (read_size(files.images, "max_image_size", "longest_edge", valid_edge) != c.image_size) {
    files.images.refuse("max_image_size",
                        "there is no support for tiles of another size than the "
                        "encoder's image_size");
  }
}

}  // namespace

VisionFamily idefics3_vision() {
  using C = VisionConfig;
  VisionFamily family{"idefics3", {"llama"}, build_idefics3, Positions::grid};
  family.tile = [](const C& c, Extent image) {
    return tile_within_limit(c, [&](uint32_t edge) { return tile_with_edge(c, image, edge); });
  };
  family.marker = family.image_token = "<image>";
  family.text = idefics3_text;

  family.fields = tower_fields({12, 1152, 3072, 16, 32}, Filter::lanczos);
  family.declare({&C::merge, derived, {"projector.scale_factor"}, valid_merge});
  family.declare({&C::longest_edge, derived, nullable("preproc_image_size"), valid_edge});
  family.declare({&C::splits, derived, {"image_splitting", true}});

  family.hf.model_types = {"idefics3", "smolvlm"};
  family.hf.image_defaults = R"({
    "resample": 1, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5],
    "size": {"longest_edge": 1456}, "max_image_size": {"longest_edge": 364}})";
  family.hf.tensors = siglip_tensors();
  family.hf.tensors.push_back({"connector.modality_projection.proj", "projector"});
  family.hf.read = read_idefics3;

  family.gguf.projector_type = "idefics3";
  family.gguf.tensors = {{"mm.model.fc", "projector"}};
  // The first files have no edge. Every published model's is four tiles.
  family.gguf.read = [](const ConfigSource& /*file*/, ModelConfig& config) {
    auto& c = config.own<C>();
    if (c.longest_edge == 0) c.longest_edge = 4 * c.image_size;
  };
  return family;
}

}  // namespace tenon
