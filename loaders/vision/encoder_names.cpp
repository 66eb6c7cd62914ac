// The tensor names that vision encoders share, in each format. A family's file has its own.

#include "loaders/vision/encoder_names.hpp"

#include <array>

#include "core/models/vision/vision_family.hpp"

namespace tenon {
namespace {

constexpr auto hf_modules =
    std::to_array<std::string_view>({"connector", "embed_vision", "multi_modal_projector",
                                     "vision_embedder", "vision_model", "vision_tower", "visual"});

// transformers has nested these in several ways over the years.
constexpr auto hf_module_prefixes = std::to_array<std::string_view>({
    "model.vision_tower.vision_model.",
    "model.vision_tower.",
    "model.vision_model.",
    "model.vision_embedder.",
    "model.embed_vision.",
    "model.visual.",
    "model.",
    "vision_tower.vision_model.",
    "vision_tower.",
    "visual.",
});

// SigLIP's pooling head, and buffers.
constexpr auto hf_unused = std::to_array<std::string_view>({"head", "inv_freq", "position_ids"});

// An audio encoder, and the embedding of a token that the decoder has too.
constexpr auto mmproj_unused = std::to_array<std::string_view>({"a", "token_embd"});

constexpr auto clip_endings =
    std::to_array<std::string_view>({".input_min", ".input_max", ".output_min", ".output_max"});

constexpr auto mmproj_names = std::to_array<TensorName>({
    {"v.patch_embd", "patch_embedding"},
    {"v.position_embd", "position_embedding"},
    {"v.pre_ln", "embedding_norm"},
    {"v.post_ln", "final_norm"},
    {"v.blk.#.ln1", "layers.#.attention_norm"},
    {"v.blk.#.attn_q", "layers.#.query"},
    {"v.blk.#.attn_k", "layers.#.key"},
    {"v.blk.#.attn_v", "layers.#.value"},
    {"v.blk.#.attn_qkv", "layers.#.qkv"},
    {"v.blk.#.attn_q_norm", "layers.#.query_norm"},
    {"v.blk.#.attn_k_norm", "layers.#.key_norm"},
    {"v.blk.#.attn_out", "layers.#.attention_output"},
    {"v.blk.#.attn_post_norm", "layers.#.attention_post_norm"},
    {"v.blk.#.ln2", "layers.#.ffn_norm"},
    {"v.blk.#.ffn_gate", "layers.#.gate"},
    {"v.blk.#.ffn_up", "layers.#.up"},
    {"v.blk.#.ffn_down", "layers.#.down"},
    {"v.blk.#.ffn_post_norm", "layers.#.ffn_post_norm"},
});

}  // namespace

/// The only tensor in the form of a gain is Gemma 3's, which is stored less one.
NamingScheme hf_encoder_naming(const ModelConfig& encoder) {
  return {.own_names = vision_family_of(encoder).hf.tensors,
          .prefixes = hf_module_prefixes,
          .usual_spare = hf_unused,
          .wanted = hf_modules,
          .gain_offset = 1,
          .scalar_endings = clip_endings,
          .inner_module = ".linear"};
}

NamingScheme gguf_encoder_naming(const ModelConfig& encoder) {
  return {.own_names = vision_family_of(encoder).gguf.tensors,
          .usual_names = mmproj_names,
          .usual_spare = mmproj_unused,
          .scalar_endings = clip_endings};
}

EncoderRole::EncoderRole(const std::string& hf_role, const ModelConfig& encoder) {
  const HfVisionFormat& format = vision_family_of(encoder).hf;
  role = format.rename != nullptr ? format.rename(hf_role, encoder) : hf_role;
  if (format.reorder != nullptr) shuffles = format.reorder(role, encoder);
}

}  // namespace tenon
