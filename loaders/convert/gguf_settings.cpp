// A ModelConfig as GGUF's keys: the reverse of loaders/model/gguf_config.cpp and gguf_rope.cpp.

#include <algorithm>
#include <type_traits>

#include "core/models/family.hpp"
#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"
#include "loaders/convert/gguf_model.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/model/gguf_config.hpp"
#include "loaders/model/gguf_pooling.hpp"
#include "loaders/model/scorings.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

const GgufArchitecture& architecture_for(const Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  const bool has_centred_windows =
      config.is_encoder && std::ranges::any_of(config.windows, std::identity());
  const std::vector<GgufArchitecture>& architectures = family_of(config).gguf.architectures;
  const bool is_hybrid = std::ranges::any_of(config.recurrent, std::identity()) &&
                         std::ranges::any_of(architectures, &GgufArchitecture::is_hybrid);
  for (const GgufArchitecture& architecture : architectures) {
    if (has_centred_windows && !architecture.is_encoder) continue;
    if (is_hybrid && !architecture.is_hybrid) continue;
    if (architecture.holds != nullptr && !architecture.holds(config)) continue;
    if (architecture.has_experts || config.experts.count == 0) return architecture;
  }
  fail(ErrorKind::unsupported, "{} is a {} model, which Tenon does not write as GGUF",
       checkpoint.source, config.family);
}

class SettingsWriter final : public ConfigSink {
 public:
  SettingsWriter(const Checkpoint& checkpoint, GgufContent& content)
      : c_(checkpoint.config),
        source_(checkpoint.source),
        tensors_(checkpoint.tensors),
        family_(family_of(checkpoint.config)),
        architecture_(architecture_for(checkpoint).name),
        is_hybrid_(architecture_for(checkpoint).is_hybrid),
        content_(content) {}

  void add_all() {
    content_.fields.set_text("general.architecture", architecture_);
    for (const ConfigField& field : family_.fields) add_field(field);
    set("vocab_size", c_.vocabulary);
    set("feed_forward_length", c_.feed_forward);
    add_attention();
    if (c_.experts.count > 0) add_experts();
    if (family_.has_rope) add_rope();
    if (c_.sliding && family_.has_rope) add_sliding_rope(c_.sliding->rope);
    if (c_.embedding) add_pooling(*c_.embedding);
    if (family_.gguf.write != nullptr) family_.gguf.write(c_, *this);
  }

  void set(std::string_view key, const Value& value) override {
    const std::string whole =
        is_whole_key(key) ? std::string(key) : fmt::format("{}.{}", architecture_, key);
    std::visit([&](const auto& held) { content_.fields.set(whole, held); }, value);
  }

  [[noreturn]] void refuse(std::string_view what) const override {
    fail(ErrorKind::unsupported, "{}: GGUF's {} architecture cannot express {}", source_,
         architecture_, what);
  }

 private:
  void set_real(std::string_view key, double value) { set(key, static_cast<float>(value)); }

  void add_field(const ConfigField& field) {
    const ConfigKey& key = field.gguf;
    if (is_derived(key)) return;
    if (key.name.empty()) {
      if (!holds_default(field, key, c_)) refuse(fmt::format("its {}", field.hf.name));
      return;
    }
    const auto add = [&]<class T>(const T* member) {
      if constexpr (std::is_enum_v<T>) {
        set(key.name, std::string(activation_name(*member)));
      } else if (!key.is_nullable || *member != T{} || !holds_default(field, key, c_)) {
        set(key.name, *member);
      }
    };
    std::visit(add, field.member.in(c_));
  }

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
      divisor = std::min(divisor, 1e30F);  // GGUF's mark for a pair that is not rotated.
    content_.weights.push_back({tensor_from_floats(std::move(name), divisors), {divisors.size()}});
  }

  void add_attention() {
    set_per_layer("attention.head_count_kv", [&](uint32_t layer) {
      return is_hybrid_ && c_.is_recurrent(layer) ? 0 : c_.heads_of(layer).kv_heads;
    });
    set("attention.key_length", c_.head_dim);
    set("attention.value_length", c_.head_dim);
    if (c_.is_encoder) set("attention.causal", false);

    const uint32_t window = c_.windows.empty() ? 0 : std::ranges::max(c_.windows);
    if (window == 0) return;
    set("attention.sliding_window", c_.is_encoder ? std::max(2 * (window - 1), 1U) : window);
    std::vector<bool> slides(c_.layers);
    for (uint32_t layer = 0; layer < c_.layers; ++layer) slides[layer] = c_.window_of(layer) > 0;
    set("attention.sliding_window_pattern", slides);
  }

  void add_experts() {
    set("expert_count", c_.experts.count);
    if (c_.experts.scoring != TENON_SCORE_SOFTMAX)
      set("expert_gating_func", scoring_names[c_.experts.scoring].in_gguf);
    for (const ConfigField& field : family_.expert_fields) add_field(field);
  }

  void set_activation(std::string_view key, EmbeddingConfig::Activation activation) {
    const auto* own =
        std::ranges::find(head_activations, activation, &HeadActivationName::activation);
    set(key, std::string(own->name));
  }

  void add_pooling(const EmbeddingConfig& embedding) {
    for (size_t i = 0; i < embedding.dense.size(); ++i) {
      const std::string role = EmbeddingConfig::dense_role(i);
      set(role + "_feat_in", tensors_.at(role + ".weight").columns);
      set(role + "_feat_out", tensors_.at(role + ".weight").rows);
      set_activation(role + "_activation", embedding.dense[i]);
    }
    const uint32_t type = static_cast<uint32_t>(embedding.pooling) + 1;
    set("pooling_normalize", embedding.normalizes);
    set("pooling_type", embedding.labels > 0 ? rank_pooling : type);
    if (embedding.labels == 0) return;
    set("classifier.pooling_type", type);
    set_activation("classifier.activation", embedding.classifier_activation);
    if (embedding.labels == 1) return;
    content_.fields.set(fmt::format("{}.classifier.output_labels", architecture_),
                        std::vector<std::string>{"yes", "no"});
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

  /// GGUF has no keys for its scaling: that is none for a local RoPE, and else the other layers'.
  void add_sliding_rope(const RopeConfig& rope) {
    RopeConfig implied = family_.gguf.has_local_rope ? RopeConfig{} : c_.rope;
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

  ModelConfig c_;
  const std::string& source_;
  const decltype(Checkpoint::tensors)& tensors_;
  const ModelFamily& family_;
  std::string_view architecture_;
  bool is_hybrid_;
  GgufContent& content_;
};

}  // namespace

void add_gguf_settings(const Checkpoint& checkpoint, GgufContent& content) {
  SettingsWriter(checkpoint, content).add_all();
}

}  // namespace tenon
