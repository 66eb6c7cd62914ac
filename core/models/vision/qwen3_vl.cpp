// Qwen3-VL and Qwen3.5: a ViT with two-dimensional RoPE, on an image of about its own size. A patch
// spans two frames, and an image stands for both. Qwen3-VL adds DeepStack.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/models/vision/tower_builder.hpp"
#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"

namespace tenon {
namespace {

std::vector<Operand> build_qwen_encoder(TowerBuilder& b) {
  const ModelConfig& c = b.config;
  const std::vector<float> frequencies = tower_frequencies(c, c.head_dim / 2);
  b.use_rope(TENON_ROPE_HALVES, {TENON_AXIS_Y, TENON_AXIS_X}, {frequencies, frequencies});
  const Operand first = b.project("patch_embedding", b.patches(0), c.hidden);
  const Operand second = b.project("second_patch_embedding", b.patches(1), c.hidden);
  const Operand x = b.add_positions(b.graph.add("both_frames", first, second));

  const std::vector<Operand> merged = b.merge(b.vision_transformer(x));
  const uint32_t width = merged.front().columns;
  std::vector<Operand> features{
      b.projector_mlp("projector_up", "projector_down", merged.front(), width)};
  for (const uint32_t layer : b.vision.deepstack) {
    const auto role = [&](std::string_view part) {
      return fmt::format("deepstack.{}.{}", layer, part);
    };
    const Operand normed = b.layer_norm(role("norm"), merged[features.size()]);
    features.push_back(b.projector_mlp(role("up"), role("down"), normed, width));
  }
  return features;
}

/// To the nearest whole tokens, unless `frames` of that size have too few pixels or too many.
Tiling smart_resize(const VisionConfig& c, Extent image, double frames, double least, double most) {
  constexpr uint64_t max_ratio = 200;
  if (std::max(image.height, image.width) > max_ratio * std::min(image.height, image.width)) {
    fail(ErrorKind::invalid_argument,
         "one of its sides is over {} times the other, which the model "
         "does not take",
         max_ratio);
  }
  const double side = c.token_side();
  const auto scaled = [&](const auto& tokens) {
    const auto pixels = [&](uint32_t own) {
      return static_cast<uint32_t>(std::max(tokens(own), 1.0) * side);
    };
    return Tiling{{Extent{pixels(image.height), pixels(image.width)}}};
  };
  if (const double allowed = frames * c.max_tokens * side * side; allowed < most) {
    most = allowed;
    least = std::min(least, allowed / 2);  // Growing rounds up.
  }
  const auto nearest = [&](uint32_t pixels) { return std::nearbyint(pixels / side); };
  const double rounded = frames * nearest(image.height) * nearest(image.width) * side * side;
  const double exact = frames * static_cast<double>(image.area());
  if (rounded > most) {
    return scaled([&](uint32_t own) { return std::floor(own / std::sqrt(exact / most) / side); });
  }
  if (rounded >= least) return scaled(nearest);
  return scaled([&](uint32_t own) { return std::ceil(own * std::sqrt(least / exact) / side); });
}

Tiling tile_frame(const VisionConfig& c, Extent frame, uint32_t frames) {
  const double shortfall =
      static_cast<double>(c.token_side()) / std::min(frame.height, frame.width);
  if (shortfall > 1) {
    frame = {static_cast<uint32_t>(frame.height * shortfall),
             static_cast<uint32_t>(frame.width * shortfall)};
  }
  return smart_resize(c, frame, frames + frames % 2, c.video_min_pixels, c.video_max_pixels);
}

/// At a fixed rate, from the first frame to the last.
std::vector<uint32_t> sample_at_rate(const VisionConfig& c, uint32_t frames, double fps) {
  const double wanted = std::max<double>(std::floor(frames / fps * c.fps), c.min_frames);
  std::vector<uint32_t> chosen(
      static_cast<size_t>(std::min<double>(wanted, std::min(c.max_frames, frames))));
  const double step = (frames - 1.0) / std::max(static_cast<double>(chosen.size()) - 1, 1.0);
  for (size_t i = 0; i < chosen.size(); ++i) {
    chosen[i] = static_cast<uint32_t>(std::nearbyint(static_cast<double>(i) * step));
  }
  return chosen;
}

void read_qwen(const HfVisionFiles& files, ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  const uint32_t positions =
      files.encoder.integer("num_position_embeddings", 1, 1 << 16).value_or(2304);
  c.image_size = static_cast<uint32_t>(std::sqrt(positions)) * c.patch;

  constexpr std::string_view key = "deepstack_visual_indexes";
  if (files.model.text("model_type").value_or("").starts_with("qwen3_vl")) {
    c.deepstack = files.encoder.integers(key, files.encoder.length(key), 0, max_layers)
                      .value_or(std::vector<uint32_t>{8, 16, 24});
  }
  if (std::ranges::adjacent_find(c.deepstack, std::greater_equal()) != c.deepstack.end() ||
      (!c.deepstack.empty() && c.deepstack.back() >= config.layers)) {
    files.encoder.reject(key, "layers of the encoder, in ascending order");
  }

  const auto pixels = [](const ConfigSource& processor, std::string_view own,
                         std::string_view edge) {
    const auto stated = processor.integer(own, valid_pixels.min, valid_pixels.max);
    return stated ? *stated : read_size(processor, "size", edge, valid_pixels);
  };
  c.min_pixels = pixels(files.images, "min_pixels", "shortest_edge");
  c.max_pixels = pixels(files.images, "max_pixels", "longest_edge");
  c.video_min_pixels = read_size(files.videos, "size", "shortest_edge", valid_pixels);
  c.video_max_pixels = read_size(files.videos, "size", "longest_edge", valid_pixels);
  c.min_frames = files.videos.required_integer("min_frames", valid_frames.min, valid_frames.max);
  c.max_frames = files.videos.required_integer("max_frames", valid_frames.min, valid_frames.max);
  c.fps = static_cast<float>(files.videos.number("fps", min_factor, max_factor).value_or(2));
  if (files.videos.flag("cap_pixels_per_frame") == true) {
    files.videos.refuse("cap_pixels_per_frame", "there is no support for it; set max_image_tokens");
  }
}

/// Hugging Face files number the DeepStack mergers from 0, and GGUF by their layers.
std::string number_by_layer(const std::string& role, const ModelConfig& config) {
  constexpr std::string_view prefix = "deepstack.";
  if (!role.starts_with(prefix)) return role;
  const size_t end = role.find('.', prefix.size());
  const std::vector<uint32_t>& layers = vision_of(config).deepstack;
  const auto index = parse_number<uint32_t>(role.substr(prefix.size(), end - prefix.size()));
  if (!index || *index >= layers.size()) return "unused_" + role;
  return fmt::format("{}{}{}", prefix, layers[*index], role.substr(end));
}

/// The convolution over two frames, whose columns are by channel and then by frame, becomes two.
void split_by_frame(Checkpoint& encoder) {
  const auto found = encoder.tensors.find("patch_embedding.weight");
  const uint32_t columns = vision_of(encoder.config).patch_columns();
  if (found == encoder.tensors.end() || found->second.columns != 2 * columns) return;
  const auto of_frame = [both = found->second, columns](uint64_t frame) {
    const uint64_t run = columns / Image::channels;
    return gather_columns(both, columns, [=](uint64_t column) {
      return (column / run * 2 + frame) * run + column % run;
    });
  };
  encoder.tensors["second_patch_embedding.weight"] = of_frame(1);
  found->second = of_frame(0);
}

constexpr std::string_view deepstack_key = "is_deepstack_layers";

}  // namespace

VisionFamily qwen3_vl_vision() {
  using C = VisionConfig;
  VisionFamily family{"qwen3_vl", {"qwen3_vl", "qwen3_5"}, build_qwen_encoder, Positions::grid};
  family.tile = [](const C& c, Extent image) {
    return smart_resize(c, image, 1, c.min_pixels, c.max_pixels);
  };
  family.marker = family.image_token = "<|image_pad|>";
  family.text = [](const C& /*c*/, const Tiling& /*tiling*/) { return std::string(1, image_run); };
  family.video = {"<|vision_start|><|video_pad|><|vision_end|>", sample_at_rate, tile_frame};
  family.video.text = [](double seconds) {
    return fmt::format("<{:.1f} seconds><|vision_start|>{}<|vision_end|>", seconds, image_run);
  };

  family.fields = tower_fields({27, 1152, 4304, 16, 16}, Filter::bicubic);
  family.declare({&ModelConfig::layers, {"depth", 27}, {"block_count"}, {1, max_layers}});
  family.declare({&ModelConfig::heads, {"num_heads", 16}, {"attention.head_count"}, valid_heads});
  family.declare(layer_norm_epsilon_field(always(1e-6)));
  family.declare({&C::merge, {"spatial_merge_size", 2}, {"spatial_merge_size", 2}, valid_merge});
  family.declare({&C::patch_frames, {"temporal_patch_size", 2}, always(2), {2, 2}});
  // Only our own files have all of these. The defaults are those of the published processors.
  family.declare({&C::min_pixels, derived, {"image_min_pixels", 65'536}, valid_pixels});
  family.declare({&C::max_pixels, derived, {"image_max_pixels", 16'777'216}, valid_pixels});
  family.declare({&C::video_min_pixels, derived, {"video_min_pixels", 4096}, valid_pixels});
  family.declare({&C::video_max_pixels, derived, {"video_max_pixels", 25'165'824}, valid_pixels});
  family.declare({&C::min_frames, derived, {"video_min_frames", 4}, valid_frames});
  family.declare({&C::max_frames, derived, {"video_max_frames", 768}, valid_frames});
  family.declare({&C::fps, derived, {"video_fps", 2}, valid_factor});

  family.hf.model_types = {"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"};
  family.hf.image_defaults = R"({
    "resample": 3, "size": {"shortest_edge": 3136, "longest_edge": 1003520},
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711]})";
  family.hf.video_defaults = R"({
    "size": {"shortest_edge": 131072, "longest_edge": 786432}, "min_frames": 4, "max_frames": 768})";
  family.hf.tensors = {
      {"patch_embed.proj", "patch_embedding"},
      {"pos_embed", "position_embedding"},
      {"blocks.#.norm1", "layers.#.attention_norm"},
      {"blocks.#.attn.qkv", "layers.#.qkv"},
      {"blocks.#.attn.proj", "layers.#.attention_output"},
      {"blocks.#.norm2", "layers.#.ffn_norm"},
      {"blocks.#.mlp.linear_fc1", "layers.#.up"},
      {"blocks.#.mlp.linear_fc2", "layers.#.down"},
      {"merger.norm", "final_norm"},
      {"merger.linear_fc1", "projector_up"},
      {"merger.linear_fc2", "projector_down"},
      {"deepstack_merger_list.#.norm", "deepstack.#.norm"},
      {"deepstack_merger_list.#.linear_fc1", "deepstack.#.up"},
      {"deepstack_merger_list.#.linear_fc2", "deepstack.#.down"},
  };
  family.hf.read = read_qwen;
  family.hf.rename = number_by_layer;
  family.hf.after_tensors = split_by_frame;

  family.gguf.projector_type = "qwen3vl_merger";
  family.gguf.tensors = {
      {.stored = "v.patch_embd.weight.1", .role = "second_patch_embedding", .is_bare = true},
      {"mm.0", "projector_up"},
      {"mm.2", "projector_down"},
      {"v.deepstack.#.norm", "deepstack.#.norm"},
      {"v.deepstack.#.fc1", "deepstack.#.up"},
      {"v.deepstack.#.fc2", "deepstack.#.down"},
  };
  family.gguf.read = [](const ConfigSource& file, ModelConfig& config) {
    const auto marks = file.flags(deepstack_key, config.layers);
    for (uint32_t layer = 0; marks && layer < config.layers; ++layer) {
      if ((*marks)[layer]) config.own<C>().deepstack.push_back(layer);
    }
  };
  family.gguf.write = [](const ModelConfig& config, ConfigSink& file) {
    std::vector<bool> marks(config.layers);
    for (const uint32_t layer : vision_of(config).deepstack) marks[layer] = true;
    file.set(deepstack_key, marks);
  };
  return family;
}

}  // namespace tenon
