// Gemma 2: soft caps on attention scores and logits, and a sliding window in every other layer.

#include "core/models/families/gemma.hpp"

namespace tenon {
namespace {

constexpr std::string_view defaults = R"({
  "vocab_size": 256000, "max_position_embeddings": 8192, "sliding_window_pattern": 2})";

}  // namespace

ModelFamily gemma2_family() {
  // Both formats have the same key and default for each cap.
  constexpr ConfigKey attention_cap = nullable("attn_logit_softcapping", 50);
  constexpr ConfigKey logit_cap = nullable("final_logit_softcapping", 30);

  ModelFamily family = gemma_base("gemma2", [](ModelBuilder& m) { return build_gemma(m, false); });
  family.declare({&ModelConfig::attention_cap, attention_cap, attention_cap, valid_factor});
  family.declare({&ModelConfig::logit_cap, logit_cap, logit_cap, valid_factor});
  family.hf.model_types = {{"gemma2", {defaults, gemma_defaults}, interleaved_windows()}};
  family.hf.refused_wrappers = {
      {"paligemma", "there is no support for its bidirectional attention over a prompt"}};
  family.hf.gain_offset = 1;

  family.gguf.architectures = {{"gemma2"}};
  family.gguf.defaults =
      R"({"attention.sliding_window": 4096, "attention.sliding_window_pattern": 2})";
  family.gguf.read = [](const ConfigSource&, ModelConfig& config) {
    infer_27b_attention_scale(config, 46);
  };
  return family;
}

}  // namespace tenon
