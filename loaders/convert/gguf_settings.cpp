// A ModelConfig as GGUF's keys: the reverse of loaders/model/gguf_config.cpp and gguf_rope.cpp.

#include <algorithm>
#include <cmath>

#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"
#include "loaders/convert/gguf_layout.hpp"
#include "loaders/convert/gguf_model.hpp"
#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

class SettingsWriter {
 public:
  SettingsWriter(const Checkpoint& checkpoint, GgufContent& content)
      : c_(checkpoint.config),
        source_(checkpoint.source),
        family_(gguf_family_of(checkpoint)),
        content_(content) {}

  void add_all() {
    content_.fields.set_text("general.architecture", family_.architecture);
    if (c_.activation != family_.activation) refuse("its activation");
    add_shape();
    add_attention();
    if (c_.experts.count > 0) add_experts();
    if (c_.delta.key_heads > 0) add_delta();
    if (family_.rope != GgufFamily::Rope::none) add_rope();
    if (c_.sliding) add_sliding_rope(c_.sliding->rope);
    if (c_.is_encoder) add_encoder();
    if (!c_.embedding) return;
    set("pooling_normalize", c_.embedding->normalizes);
    set("pooling_type", static_cast<uint32_t>(c_.embedding->pooling) + 1);
  }

 private:
  bool is(std::string_view prefix) const { return c_.family.starts_with(prefix); }

  template <class T>
  void set(std::string_view key, const T& value) {
    content_.fields.set(fmt::format("{}.{}", family_.architecture, key), value);
  }
  void set_real(std::string_view key, double value) { set(key, static_cast<float>(value)); }

  /// One number, or a list if the layers differ.
  template <class Function>
  void set_per_layer(std::string_view key, Function of_layer) {
    std::vector<uint32_t> values(c_.layers);
    for (uint32_t layer = 0; layer < c_.layers; ++layer) values[layer] = of_layer(layer);
    std::ranges::count(values, values.front()) == std::ssize(values) ? set(key, values.front())
                                                                     : set(key, values);
  }

  void add_divisors(std::string name, std::vector<float> divisors) {
    for (float& divisor : divisors)
      divisor = std::min(divisor, 1e30F);  // The format's "never turns".
    content_.weights.push_back({tensor_from_floats(std::move(name), divisors), {divisors.size()}});
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorKind::unsupported, "{}: GGUF's {} architecture cannot express {}", source_,
         family_.architecture, what);
  }

  void add_shape() {
    set("vocab_size", c_.vocabulary);
    set("block_count", c_.layers);
    set("context_length", c_.context);
    set("embedding_length", c_.hidden);
    set_per_layer("feed_forward_length", [&](uint32_t layer) {
      return layer + c_.borrowing_layers >= c_.layers ? c_.borrowing_feed_forward : c_.feed_forward;
    });
    const bool centres = is("gpt2") || is("bert");
    set(centres ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
        c_.norm_epsilon);
    // Gemma 2 has both caps unless it says otherwise.
    if (c_.logit_cap > 0 || is("gemma2")) set("final_logit_softcapping", c_.logit_cap);
    if (c_.attention_cap > 0 || is("gemma2")) set("attn_logit_softcapping", c_.attention_cap);
    if (!is("gemma4")) return;
    set("embedding_length_per_layer_input", c_.layer_input);
    set("attention.shared_kv_layers", c_.borrowing_layers);
  }

  void add_attention() {
    set("attention.head_count", c_.heads);
    set_per_layer("attention.head_count_kv",
                  [&](uint32_t layer) { return c_.heads_of(layer).kv_heads; });
    for (const std::string_view part : {"key", "value"}) {
      set(fmt::format("attention.{}_length", part), c_.head_dim);
      if (is("gemma4") && c_.sliding)
        set(fmt::format("attention.{}_length_swa", part), c_.sliding->head_dim);
    }
    if (c_.attention_scale != 0 && !is("gemma")) refuse("its scale of attention");
    if (c_.attention_scale != 0) set("attention.scale", c_.attention_scale);
    if (c_.qkv_limit > 0) set("attention.clamp_kqv", c_.qkv_limit);

    const uint32_t window = c_.windows.empty() ? 0 : std::ranges::max(c_.windows);
    if (window > 0 || is("gemma")) set("attention.sliding_window", window);
    if (window == 0) return;
    std::vector<bool> slides(c_.layers);
    for (uint32_t layer = 0; layer < c_.layers; ++layer) slides[layer] = c_.window_of(layer) > 0;
    set("attention.sliding_window_pattern", slides);
  }

  void add_encoder() {
    set("attention.causal", false);
    if (is("bert")) content_.fields.set("tokenizer.ggml.token_type_count", c_.token_types);
  }

  void add_experts() {
    const ExpertConfig& experts = c_.experts;
    set("expert_count", experts.count);
    set("expert_used_count", experts.chosen);
    set("expert_feed_forward_length", experts.width);
    set("expert_weights_norm", experts.normalizes);
    if (experts.shared_width > 0) set("expert_shared_feed_forward_length", experts.shared_width);
    if (experts.swiglu_limit == 0) return;
    if (experts.swiglu_slope != 1.702F) refuse("its swiglu_alpha");
    set("swiglu_clamp", experts.swiglu_limit);
  }

  void add_delta() {
    const DeltaConfig& delta = c_.delta;
    set("attention.recurrent_layers", delta.layers);
    set("full_attention_interval",
        static_cast<uint32_t>(std::ranges::find(delta.layers, false) - delta.layers.begin() + 1));
    set("ssm.group_count", delta.key_heads);
    set("ssm.time_step_rank", delta.value_heads);
    set("ssm.state_size", delta.key_dim);
    set("ssm.inner_size", delta.value_heads * delta.value_dim);
    set("ssm.conv_kernel", delta.taps);
    // The three axes take the pairs in turn. For text, any division gives the same result.
    const auto pairs = static_cast<int32_t>(c_.rope.dimensions / 2);
    set("rope.dimension_sections", std::vector{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
  }

  void add_rope() {
    const RopeConfig& rope = c_.rope;
    set_real("rope.freq_base", rope.theta);
    set("rope.dimension_count", rope.dimensions);
    if (rope.scaling == Scaling::linear || rope.scaling == Scaling::yarn) {
      set("rope.scaling.type", std::string(rope.scaling == Scaling::yarn ? "yarn" : "linear"));
      set_real("rope.scaling.factor", rope.factor);
    }
    if (rope.scaling == Scaling::yarn || !rope.long_divisors.empty())
      set("rope.scaling.original_context_length", rope.original_context);
    if (rope.scaling == Scaling::yarn) {
      set_real("rope.scaling.yarn_beta_fast", rope.beta_fast);
      set_real("rope.scaling.yarn_beta_slow", rope.beta_slow);
      set("rope.scaling.yarn_truncate", rope.truncate);
    }
    const double beyond_usual =
        rope.attention_factor / (rope.scaling == Scaling::yarn ? yarn_magnitude(rope.factor) : 1);
    if (beyond_usual != 1) set_real("rope.scaling.attn_factor", beyond_usual);

    if (rope.scaling == Scaling::llama3) {
      std::vector<float> divisors = rope_frequencies({rope.theta, rope.dimensions});
      std::ranges::transform(divisors, rope_frequencies(rope), divisors.begin(), std::divides());
      add_divisors("rope_freqs.weight", divisors);
    } else if (!rope.long_divisors.empty()) {
      add_divisors("rope_factors_long.weight", rope.long_divisors);
      add_divisors("rope_factors_short.weight", rope.divisors);
    } else if (!rope.divisors.empty()) {
      add_divisors("rope_freqs.weight", rope.divisors);
    }
  }

  /// In Gemma 3 and 4 it is never scaled, and in the others it is scaled as the rest.
  void add_sliding_rope(const RopeConfig& rope) {
    RopeConfig implied = is("gemma3") || is("gemma4") ? RopeConfig{} : c_.rope;
    implied.theta = rope.theta;
    implied.dimensions = rope.dimensions;
    if (rope_frequencies(implied) != rope_frequencies(rope) ||
        implied.long_divisors != rope.long_divisors ||
        implied.attention_factor != rope.attention_factor) {
      refuse("the scaling of its sliding layers' RoPE");
    }
    set_real("rope.freq_base_swa", rope.theta);
    set("rope.dimension_count_swa", rope.dimensions);
  }

  const ModelConfig& c_;
  const std::string& source_;
  const GgufFamily& family_;
  GgufContent& content_;
};

}  // namespace

void add_gguf_settings(const Checkpoint& checkpoint, GgufContent& content) {
  SettingsWriter(checkpoint, content).add_all();
}

}  // namespace tenon
