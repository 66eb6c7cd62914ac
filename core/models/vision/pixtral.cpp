// Pixtral, alone or in Mistral 3: a Llama-like tower on an image of its own size, whose lines of
// tokens are separated in the prompt.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/models/mlp.hpp"
#include "core/models/vision/tower_builder.hpp"

namespace tenon {
namespace {

std::vector<Operand> build_pixtral(TowerBuilder& b) {
  const ModelConfig& c = b.config;
  std::array<std::vector<float>, 2> frequencies;  // The axes take them in turn.
  size_t pair = 0;
  for (const float frequency : tower_frequencies(c, c.head_dim)) {
    frequencies[pair++ % 2].push_back(frequency);
  }
  b.use_rope(TENON_ROPE_ADJACENT, {TENON_AXIS_Y, TENON_AXIS_X}, frequencies);

  Operand x = b.rms_norm("embedding_norm", b.project("patch_embedding", b.patches(), c.hidden));
  for (uint32_t layer = 0; layer < c.layers; ++layer) {
    b.enter_layer(layer);
    const Operand mixed = b.attend_to_all(b.project_heads(b.rms_norm("attention_norm", x)));
    x = b.graph.add("attention_residual", x, b.project("attention_output", mixed, c.hidden));
    x = b.graph.add("ffn_residual", x, gated_mlp(b, b.rms_norm("ffn_norm", x), c.feed_forward));
  }
  b.enter_layer(std::nullopt);

  const bool has_merger = b.tensors.has("merger");
  if (has_merger) {
    x = b.graph.norm("merger_norm", x, {b.vector("merger_norm", c.hidden)},
                     {TENON_NORM_RMS, c.hidden, b.vision.output_epsilon});
  }
  x = b.merge({x}).front();
  if (has_merger) x = b.project("merger", x, c.hidden);
  return {b.projector_mlp("projector_up", "projector_down", x, b.vision.output)};
}

/// It shrinks to fit the edge, and then grows to whole tokens.
Tiling fit_within(const VisionConfig& c, Extent image, uint32_t edge) {
  const double excess =
      std::max(std::max(image.height, image.width) / static_cast<double>(edge), 1.0);
  const auto side = [&](uint32_t pixels) {
    const uint32_t shrunk = std::max(static_cast<uint32_t>(pixels / excess), 1U);
    return (shrunk + c.token_side() - 1) / c.token_side() * c.token_side();
  };
  return {{Extent{side(image.height), side(image.width)}}};
}

std::string pixtral_text(const VisionConfig& c, const Tiling& tiling) {
  std::string text(1, image_run);
  for (uint32_t line = 1; line < c.tokens_of(tiling.tile()).height; ++line) {
    text += fmt::format("[IMG_BREAK]{}", image_run);
  }
  return text + "[IMG_END]";
}

void read_pixtral(const HfVisionFiles& files, ModelConfig& config) {
  static constexpr auto unsupported = std::to_array<ConfigSource::Unsupported>({
      {"vision_feature_layer", "-1", "features from an earlier layer"},
      {"vision_feature_select_strategy", R"("full")", "dropping an image's first patch"},
      {"projector_hidden_act", R"("gelu")", "another activation in the projector"},
  });
  if (!files.encoder.equals("model_type", R"("pixtral")")) {
    files.encoder.refuse("model_type", "the only supported encoder in such a model is pixtral");
  }
  files.model.refuse_any(unsupported);
  auto& c = config.own<VisionConfig>();
  c.merge = files.model.integer("spatial_merge_size", valid_merge.min, valid_merge.max)
                .value_or(files.model.text("model_type") == "mistral3" ? 2 : 1);
  c.longest_edge = read_size(files.images, "size", "longest_edge", valid_edge);
}

}  // namespace

VisionFamily pixtral_vision() {
  using C = VisionConfig;
  VisionFamily family{
      "pixtral", {"llama", "ministral3"}, build_pixtral, Positions::none, Merging::by_column};
  family.tile = [](const C& c, Extent image) {
    return tile_within_limit(c, [&](uint32_t edge) { return fit_within(c, image, edge); });
  };
  family.marker = family.image_token = "[IMG]";
  family.text = pixtral_text;

  family.fields = tower_fields({24, 1024, 4096, 16, 16}, Filter::bicubic);
  family.declare(layer_norm_epsilon_field(always(1e-5)));
  family.declare({&ModelConfig::activation, {"hidden_act", "gelu"}, derived});
  family.declare({&C::image_size, {"image_size", 1024}, {"image_size"}, valid_edge});
  family.declare({&C::merge, derived, {"spatial_merge_size", 1}, valid_merge});
  family.declare({&C::longest_edge, derived, nullable("preproc_image_size"), valid_edge});

  family.hf.model_types = {"mistral3", "llava"};
  family.hf.image_defaults = R"({
    "resample": 3, "size": {"longest_edge": 1024}, "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711]})";
  family.hf.tensors = {
      {"patch_conv", "patch_embedding"},
      {"ln_pre", "embedding_norm"},
      {"transformer.layers.#.attention_norm", "layers.#.attention_norm"},
      {"transformer.layers.#.attention.q_proj", "layers.#.query"},
      {"transformer.layers.#.attention.k_proj", "layers.#.key"},
      {"transformer.layers.#.attention.v_proj", "layers.#.value"},
      {"transformer.layers.#.attention.o_proj", "layers.#.attention_output"},
      {"transformer.layers.#.ffn_norm", "layers.#.ffn_norm"},
      {"transformer.layers.#.feed_forward.gate_proj", "layers.#.gate"},
      {"transformer.layers.#.feed_forward.up_proj", "layers.#.up"},
      {"transformer.layers.#.feed_forward.down_proj", "layers.#.down"},
      {"multi_modal_projector.norm", "merger_norm"},
      {"multi_modal_projector.patch_merger.merging_layer", "merger"},
      {"multi_modal_projector.linear_1", "projector_up"},
      {"multi_modal_projector.linear_2", "projector_down"},
  };
  family.hf.read = read_pixtral;
  family.hf.reorder = [](std::string_view role, const ModelConfig& config) {
    if (!role.ends_with(".query") && !role.ends_with(".key")) return Shuffles{};
    return Shuffles{.outputs = {.height = 2, .width = config.head_dim / 2}};
  };

  family.gguf.projector_type = "pixtral";
  family.gguf.gelu = ModelConfig::Activation::gelu_erf;
  family.gguf.break_token = "[IMG_BREAK]";
  family.gguf.tensors = {{"mm.input_norm", "merger_norm"},
                         {"mm.patch_merger", "merger"},
                         {"mm.1", "projector_up"},
                         {"mm.2", "projector_down"}};
  family.gguf.read = [](const ConfigSource& /*file*/, ModelConfig& config) {
    auto& c = config.own<C>();
    if (c.longest_edge == 0) c.longest_edge = c.image_size;
  };
  return family;
}

}  // namespace tenon
