// Gemma 4: an image keeps its aspect ratio within a budget of tokens. The tower is a Gemma of its
// own, with two-dimensional RoPE. The unified model has none, and embeds large patches directly.

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "core/models/vision/tower_builder.hpp"

namespace tenon {
namespace {

/// The small models were trained with bounds on each matmul's `side`, "input" or "output".
Operand clip(TowerBuilder& b, std::string_view role, std::string_view side, Operand x) {
  constexpr float none = std::numeric_limits<float>::infinity();
  const float low = b.tensors.scalar(role, fmt::format("{}_min", side)).value_or(-none);
  const float high = b.tensors.scalar(role, fmt::format("{}_max", side)).value_or(none);
  if (low == -none && high == none) return x;
  return b.graph.activation(fmt::format("{}_{}_clip", role, side), x, {},
                            {TENON_ACTIVATION_CLIP, high, low});
}

Operand project_clipped(TowerBuilder& b, std::string_view role, Operand x, uint32_t outputs,
                        const Shuffle& order = {}) {
  const Matrix matrix = b.tensors.matrix(role, outputs, x.columns).with_outputs_shuffled(order);
  return clip(b, role, "output", b.multiply(role, clip(b, role, "input", x), {&matrix, 1}).front());
}

Operand rms_norm_without_gain(TowerBuilder& b, std::string_view name, Operand x, uint32_t width) {
  return b.graph.norm(name, x, {b.graph.add_constant(1, width)},
                      {TENON_NORM_RMS, width, b.config.norm_epsilon});
}

/// Each half of a head is rotated by itself. With its middle quarters swapped, in the queries and
/// the keys alike, that is one rotation of the whole head.
Operand gemma4_attention(TowerBuilder& b, Operand x) {
  const ModelConfig& c = b.config;
  const Shuffle swap{.height = 2, .width = 2, .run = c.head_dim / 4};
  const auto normed = [&](std::string_view role, uint32_t heads) {
    const std::string norm = fmt::format("{}_norm", role);
    const Tensor gain = with_columns_shuffled(b.tensors.weight(norm, 1, c.head_dim), swap);
    return b.graph.norm(norm, project_clipped(b, role, x, heads * c.head_dim, swap),
                        {b.graph.add_weight(gain)}, {TENON_NORM_RMS, c.head_dim, c.norm_epsilon});
  };
  const Operand values = project_clipped(b, "value", x, c.kv_heads * c.head_dim);
  const Operand mixed =
      b.attend_to_all({normed("query", c.heads), normed("key", c.kv_heads),
                       rms_norm_without_gain(b, "value_norm", values, c.head_dim)});
  return project_clipped(b, "attention_output", mixed, c.hidden);
}

/// This is affine, and so may come before the pooling.
Operand standardize(TowerBuilder& b, Operand x) {
  if (!b.tensors.has("standard_scale")) return x;
  const Operand mean = b.embed("standard_mean", 1, x.columns, TENON_EMBED_BY_TOKEN);
  x = b.graph.add("centred", x, b.scale("negated_mean", mean, -1));
  return b.graph.mul_by_vector("standardized", x, b.vector("standard_scale", x.columns));
}

std::vector<Operand> project_to_decoder(TowerBuilder& b, Operand x) {
  const Operand pooled = b.merge({x}).front();
  return {b.project("projector", rms_norm_without_gain(b, "projector_norm", pooled, pooled.columns),
                    b.vision.output)};
}

std::vector<Operand> build_gemma4_encoder(TowerBuilder& b) {
  const ModelConfig& c = b.config;
  const std::vector<float> frequencies = tower_frequencies(c, c.head_dim / 2);
  b.use_rope(TENON_ROPE_HALVES, {TENON_AXIS_X, TENON_AXIS_Y}, {frequencies, frequencies});
  Operand x = b.add_positions(b.project("patch_embedding", b.patches(), c.hidden));
  for (uint32_t layer = 0; layer < c.layers; ++layer) {
    b.enter_layer(layer);
    Operand y = gemma4_attention(b, b.rms_norm("attention_norm", x));
    x = b.graph.add("attention_residual", x, b.rms_norm("attention_post_norm", y));
    y = b.rms_norm("ffn_norm", x);
    const Operand gate = project_clipped(b, "gate", y, c.feed_forward);
    const Operand up = project_clipped(b, "up", y, c.feed_forward);
    y = project_clipped(b, "down", b.activate(gate, up), c.hidden);
    x = b.graph.add("ffn_residual", x, b.rms_norm("ffn_post_norm", y));
  }
  b.enter_layer(std::nullopt);
  return project_to_decoder(b, standardize(b, b.scale("scaled", x, std::sqrt(c.hidden))));
}

std::vector<Operand> build_unified(TowerBuilder& b) {
  const auto layer_norm = [&](std::string_view role, Operand x) {
    return b.layer_norm(role, x, 1e-5F);
  };
  Operand x = b.project("patch_embedding", layer_norm("pixel_norm", b.patches()), b.config.hidden);
  x = b.add_positions(layer_norm("embedding_norm", x));
  return project_to_decoder(b, layer_norm("final_norm", x));
}

/// As large as the budget allows, even if that enlarges it.
Tiling fill_budget(const VisionConfig& c, Extent image, uint32_t pixels) {
  const uint32_t side = c.token_side();
  const uint32_t tokens = std::clamp(pixels / side / side, 1U, c.max_tokens);
  const double scale = std::sqrt(1.0 * tokens * side * side / static_cast<double>(image.area()));
  Extent grid{static_cast<uint32_t>(scale * image.height / side),
              static_cast<uint32_t>(scale * image.width / side)};
  if (grid.height == 0) {
    grid = {1, std::clamp(image.width / image.height, 1U, tokens)};
  } else if (grid.width == 0) {
    grid = {std::clamp(image.height / image.width, 1U, tokens), 1};
  }
  return {{Extent{grid.height * side, grid.width * side}}};
}

/// Evenly, from the first. A video with too few gives them all.
std::vector<uint32_t> sample_evenly(const VisionConfig& c, uint32_t frames, double /*fps*/) {
  std::vector<uint32_t> chosen(std::min(frames, c.max_frames));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = i * frames / chosen.size();
  return chosen;
}

std::string bracketed_run() { return fmt::format("<|image>{}<image|>", image_run); }

void read_budgets(const HfVisionFiles& files, ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  const auto pixels = [&](const ConfigSource& processor) {
    const uint32_t each = c.token_side() * c.token_side();
    return processor.required_integer("max_soft_tokens", 1, std::min(8192U, INT32_MAX / each)) *
           each;
  };
  c.max_pixels = pixels(files.images);
  c.video_max_pixels = pixels(files.videos);
  c.max_frames = files.videos.required_integer("num_frames", valid_frames.min, valid_frames.max);
}

/// Only our own files have the budgets.
void complete_budgets(const ConfigSource& /*file*/, ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  if (c.max_pixels == 0) c.max_pixels = 280 * c.token_side() * c.token_side();
  if (c.video_max_pixels == 0) c.video_max_pixels = 70 * c.token_side() * c.token_side();
}

/// The unified model embeds a whole square of patches at once.
void join_patches(ModelConfig& config) {
  auto& c = config.own<VisionConfig>();
  c.patch *= std::exchange(c.merge, 1);
}

/// Hugging Face files have a patch's pixels by y, then x, then channel.
Shuffle channels_first(const ModelConfig& config) {
  return {.height = vision_of(config).patch_columns() / Image::channels, .width = Image::channels};
}

VisionFamily gemma4_base(std::string_view name, decltype(VisionFamily::build) build) {
  using C = VisionConfig;
  VisionFamily family{name, {"gemma4"}, build, Positions::axes, Merging::averaged};
  family.tile = [](const C& c, Extent image) { return fill_budget(c, image, c.max_pixels); };
  family.marker = family.image_token = "<|image|>";
  family.text = [](const C& /*c*/, const Tiling& /*tiling*/) { return bracketed_run(); };
  family.video = {.marker = "<|video|>", .sample = sample_evenly, .separator = " "};
  family.video.tile = [](const C& c, Extent frame, uint32_t /*frames*/) {
    return fill_budget(c, frame, c.video_max_pixels);
  };
  family.video.text = [](double seconds) {
    const auto whole = static_cast<uint64_t>(seconds);
    return fmt::format("{:02}:{:02} {}", whole / 60, whole % 60, bracketed_run());
  };

  family.fields = tower_fields({16, 768, 3072, 12, 16}, Filter::bicubic);
  family.declare(layer_norm_epsilon_field({"rms_norm_eps", 1e-6}));
  family.declare(
      {&C::merge, {"pooling_kernel_size", 3}, {"projector.scale_factor", 3}, valid_merge});
  family.declare({&C::max_pixels, derived, nullable("image_max_pixels"), valid_pixels});
  family.declare({&C::video_max_pixels, derived, nullable("video_max_pixels"), valid_pixels});
  family.declare({&C::max_frames, derived, {"video_max_frames", 32}, valid_frames});
  family.hf.image_defaults = R"({"resample": 3, "do_normalize": false, "max_soft_tokens": 280})";
  family.hf.video_defaults = R"({"max_soft_tokens": 70, "num_frames": 32})";
  return family;
}

}  // namespace

VisionFamily gemma4_vision() {
  using C = ModelConfig;
  VisionFamily family = gemma4_base("gemma4", build_gemma4_encoder);
  family.centres_pixels = true;
  family.declare({&C::activation, {"hidden_activation", "gelu_pytorch_tanh"}, derived});
  family.declare({&C::kv_heads,
                  {"num_key_value_heads", 12},
                  nullable("attention.head_count_kv"),
                  valid_heads});
  family.declare({&C::head_dim, {"head_dim", 64}, nullable("attention.head_dim"), valid_head_dim});
  family.declare({&C::attention_scale, always(1), always(1), valid_factor});
  family.usual_theta = 100;

  family.hf.model_types = {"gemma4"};
  family.hf.tensors = {
      {"patch_embedder.input_proj", "patch_embedding"},
      {"patch_embedder.position_embedding_table", "position_embedding"},
      {"encoder.layers.#.input_layernorm", "layers.#.attention_norm"},
      {"encoder.layers.#.self_attn.q_proj", "layers.#.query"},
      {"encoder.layers.#.self_attn.k_proj", "layers.#.key"},
      {"encoder.layers.#.self_attn.v_proj", "layers.#.value"},
      {"encoder.layers.#.self_attn.q_norm", "layers.#.query_norm"},
      {"encoder.layers.#.self_attn.k_norm", "layers.#.key_norm"},
      {"encoder.layers.#.self_attn.o_proj", "layers.#.attention_output"},
      {"encoder.layers.#.post_attention_layernorm", "layers.#.attention_post_norm"},
      {"encoder.layers.#.pre_feedforward_layernorm", "layers.#.ffn_norm"},
      {"encoder.layers.#.mlp.gate_proj", "layers.#.gate"},
      {"encoder.layers.#.mlp.up_proj", "layers.#.up"},
      {"encoder.layers.#.mlp.down_proj", "layers.#.down"},
      {"encoder.layers.#.post_feedforward_layernorm", "layers.#.ffn_post_norm"},
      {.stored = "std_bias", .role = "standard_mean", .is_bare = true},
      {.stored = "std_scale", .role = "standard_scale", .is_bare = true},
      {"embedding_projection", "projector"},
  };
  family.hf.read = read_budgets;
  family.hf.reorder = [](std::string_view role, const C& config) {
    return role == "patch_embedding" ? Shuffles{.inputs = channels_first(config)} : Shuffles{};
  };

  family.gguf.projector_type = "gemma4v";
  family.gguf.tensors = {{.stored = "v.std_bias", .role = "standard_mean", .is_bare = true},
                         {.stored = "v.std_scale", .role = "standard_scale", .is_bare = true},
                         {"mm.input_projection", "projector"}};
  family.gguf.read = complete_budgets;
  return family;
}

VisionFamily gemma4_unified_vision() {
  using C = ModelConfig;
  VisionFamily family = gemma4_base("gemma4_unified", build_unified);
  family.declare({&C::layers, always(0), {"block_count"}, {0, 0}});
  family.declare({&C::hidden, {"mm_embed_dim", 3840}, {"embedding_length"}, valid_width});
  family.declare({&C::feed_forward, always(0), {"feed_forward_length"}, {0, max_width}});
  family.declare({&C::heads, always(0), {"attention.head_count"}, {0, max_heads}});

  family.hf.model_types = {"gemma4_unified"};
  // transformers renames the embedder's tensors as it loads them, and may save them either way.
  family.hf.tensors = {
      {"patch_ln1", "pixel_norm"},
      {"patch_dense", "patch_embedding"},
      {"patch_ln2", "embedding_norm"},
      {"pos_embedding", "position_embedding"},
      {"pos_norm", "final_norm"},
      {"embedding_projection", "projector"},
      {"multimodal_embedder.embedding_projection", "projector"},
  };
  family.hf.read = [](const HfVisionFiles& files, C& config) {
    read_budgets(files, config);
    join_patches(config);
  };
  family.hf.reorder = [](std::string_view role, const C& config) {
    if (role == "pixel_norm") return Shuffles{.outputs = channels_first(config)};
    return role == "patch_embedding" ? Shuffles{.inputs = channels_first(config)} : Shuffles{};
  };
  // Its table has the two axes of each position side by side.
  family.hf.after_tensors = [](Checkpoint& encoder) {
    const auto table = encoder.tensors.find("position_embedding.weight");
    if (table == encoder.tensors.end() || table->second.rows % 2 != 0) return;
    table->second =
        with_rows_shuffled(table->second, {.height = table->second.rows / 2, .width = 2});
  };

  family.gguf.projector_type = "gemma4uv";
  family.gguf.tensors = {{"v.patch_norm.1", "pixel_norm"},
                         {"v.patch_norm.2", "embedding_norm"},
                         {"v.patch_norm.3", "final_norm"},
                         {"mm.input_projection", "projector"}};
  family.gguf.read = [](const ConfigSource& file, C& config) {
    complete_budgets(file, config);
    join_patches(config);
  };
  return family;
}

}  // namespace tenon
