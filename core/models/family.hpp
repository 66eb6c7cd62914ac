#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/node.hpp"
#include "core/models/checkpoint.hpp"
#include "core/models/config_field.hpp"
#include "core/models/config_source.hpp"
#include "core/models/layer_pattern.hpp"
#include "core/models/shuffle.hpp"
#include "core/models/tensor_name.hpp"

// All that Tenon knows about a model family. Each entry of families/ fills in one ModelFamily, and
// the loaders work from that alone.

namespace tenon {

class ModelBuilder;

/// A flag of config.json that says whether the matrices of some roles have biases.
struct BiasFlag {
  std::string_view key;
  std::array<std::string_view, 4> roles;
};

inline constexpr BiasFlag attention_bias{"attention_bias",
                                         {"query", "key", "value", "attention_output"}};
inline constexpr BiasFlag mlp_bias{"mlp_bias", {"gate", "up", "down"}};

/// How transformers picks the tokenizer class of a model type. A class may override tokenizer.json.
struct HfTokenizer {
  std::string_view default_class;  ///< Where tokenizer_config.json names none.
  bool ignores_class = false;      ///< It takes tokenizer.json as it is, whatever is named.
  bool has_regex_fix = false;      ///< It honours `fix_mistral_regex`.
};

inline constexpr HfTokenizer mistral_tokenizer{.ignores_class = true, .has_regex_fix = true};
inline constexpr HfTokenizer qwen2_tokenizer{"Qwen2Tokenizer"};

/// A `model_type` of config.json.
struct HfModelType {
  std::string_view name;

  /// The defaults of its config class in transformers, where the fields have none or another. Each
  /// is a JSON object, and the earlier win.
  std::vector<std::string_view> defaults;

  std::optional<LayerPattern> layers;  ///< Without one, every layer has full attention.
  bool has_experts = false;
  std::optional<HfTokenizer> tokenizer;  ///< If it is not that of the family.
};

/// How Hugging Face folders hold a family.
struct HfFormat {
  /// Another name for a key, as in transformers' `attribute_map`. It counts if the key is absent.
  struct Alias {
    std::string_view key;
    std::string_view alias;
  };

  /// A multimodal model type that runs the family's weights in another way.
  struct RefusedWrapper {
    std::string_view model_type;
    std::string_view reason;
  };

  std::vector<HfModelType> model_types;
  std::vector<RefusedWrapper> refused_wrappers;
  std::vector<Alias> aliases;
  std::vector<BiasFlag> biases;
  HfTokenizer tokenizer;
  std::vector<std::string_view> tokenizer_also_for;  ///< Multimodal model types that wrap it.
  bool is_encoder = false;  ///< It is bidirectional, and embeds even without a modules.json.
  std::string_view experts_enabled_by;  ///< If not empty, a flag without which it is dense.
  std::string_view expert_count_key;    ///< If it is neither of the usual two.
  std::string_view
      rotary_dim_key;  ///< If not empty, it may state how many dimensions RoPE rotates.
  std::string_view local_theta_key;  ///< The theta of the sliding layers' unscaled RoPE, if any.
  std::string_view rope_entry;  ///< If `rope_parameters` has entries of its own, the one to read.

  std::vector<std::string_view> prefixes;       ///< Of its tensors' names, beside the usual ones.
  std::vector<TensorName> tensors;              ///< Those whose names are not the usual ones.
  std::vector<std::string_view> spare_tensors;  ///< Dropped, by dot-separated parts of their names.
  float gain_offset = 0;                        ///< Its norms multiply by their weights plus this.

  /// For a family whose files hold a stack of experts either way.
  bool (*is_stack_transposed)(std::string_view role, std::span<const uint64_t> shape,
                              const ModelConfig& config) = nullptr;

  /// Reads what no field describes. It runs after the fields and layer types, and before RoPE.
  void (*read)(const ConfigSource& file, ModelConfig& config) = nullptr;

  void (*after_rope)(const ConfigSource& file, ModelConfig& config) = nullptr;

  /// Brings the tensors into the form that GGUF has too, once they have their roles.
  void (*after_tensors)(Checkpoint& checkpoint) = nullptr;
};

/// A `general.architecture` of GGUF.
struct GgufArchitecture {
  std::string_view name;
  bool has_experts = false;
  bool is_encoder = false;  ///< Its `attention.sliding_window` counts both sides of a position.
  bool is_hybrid = false;   ///< A layer with no key heads is recurrent.
  bool (*holds)(const ModelConfig& config) = nullptr;  ///< If set, a condition on writing it.
};

/// How GGUF files hold a family.
struct GgufFormat {
  /// A model is written as the first that can hold it.
  std::vector<GgufArchitecture> architectures;

  /// What llama.cpp assumes for absent keys, where no field says, as a JSON object.
  std::string_view defaults = "{}";

  bool adjacent_pairs = false;  ///< Query and key rows are reordered for RopeConfig's pairing.
  bool has_local_rope = false;  ///< Sliding layers have a RoPE of their own, which is never scaled.
  bool ranked_merges = false;   ///< A SentencePiece vocabulary is stored with merges, not scores.

  /// Whether an added token takes in the white space after it (`rstrip`), which GGUF does not say.
  bool (*strips_after_token)(std::string_view token) = nullptr;

  std::vector<TensorName> tensors;  ///< Those whose names are not the usual ones.

  /// Reads what no field describes, after the fields, the windows and RoPE.
  void (*read)(const ConfigSource& file, ModelConfig& config) = nullptr;

  /// From Hugging Face's order of heads to GGUF's, for the tensor of that role (without ".weight").
  Shuffles (*reorder_heads)(std::string_view role, const ModelConfig& config) = nullptr;

  /// Settles what only the tensors tell, once they have their roles.
  void (*after_tensors)(Checkpoint& checkpoint) = nullptr;

  /// Cuts and shapes a folder's tensors as GGUF has them. The graph must take either form.
  void (*before_writing)(Checkpoint& checkpoint) = nullptr;

  /// The reverse of `read`. It runs last.
  void (*write)(const ModelConfig& config, ConfigSink& file) = nullptr;
};

struct ModelFamily {
  std::string_view name;
  Operand (*build)(ModelBuilder& m) = nullptr;  ///< Returns the logits.
  ConfigFields fields = decoder_fields();
  ConfigFields expert_fields = moe_fields();  ///< These count only in a model that has experts.
  bool has_rope = true;
  std::string chat_template;  ///< Jinja, for a family whose files may come with none.
  HfFormat hf;
  GgufFormat gguf;

  /// Adds a field, or replaces the one for the same member.
  void declare(const ConfigField& field) { add_or_replace(fields, field); }
  void declare_for_experts(const ConfigField& field) { add_or_replace(expert_fields, field); }
};

/// In the order of the list in CMakeLists.txt.
std::span<const ModelFamily> model_families();

/// Null if no family has that `model_type`.
const ModelFamily* find_family_of_model_type(std::string_view model_type);

/// Null if no family has that `general.architecture`.
const ModelFamily* find_family_of_architecture(std::string_view architecture);

/// Fails if `config.family` names none.
const ModelFamily& family_of(const ModelConfig& config);

}  // namespace tenon
