#include "loaders/model/pooling_config.hpp"

#include <array>

#include "core/graph/float_rows.hpp"
#include "core/models/matrix.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/sentence_modules.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/safetensors/safetensors.hpp"

namespace tenon {
namespace {

using Pooling = EmbeddingConfig::Pooling;

struct Mode {
  std::string_view name;
  std::string_view flag;  ///< Older files have one for each mode.
  Pooling pooling;
};

constexpr auto modes = std::to_array<Mode>({
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"cls", "pooling_mode_cls_token", Pooling::first},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last},
});

Pooling read_mode(const ConfigReader& settings) {
  if (const auto name = settings.text("pooling_mode")) {
    return choose(settings, "pooling_mode", *name, modes, &Mode::name).pooling;
  }
  std::optional<Pooling> found;
  for (const std::string& key : settings.keys()) {
    if (!key.starts_with("pooling_mode_") || settings.flag(key) != true) continue;
    if (found) settings.refuse(key, "there is no support for two kinds of pooling at once");
    found = choose(settings, key, key, modes, &Mode::flag).pooling;
  }
  if (!found) fail(ErrorKind::invalid_file, "{} names no pooling mode", settings.source());
  return *found;
}

/// A Normalize module can be pointed at other values than the pooled vector.
void check_normalize(const std::filesystem::path& config) {
  if (!is_present(config)) return;
  const ConfigReader settings = ConfigReader::from_json_file(config);
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (const auto name = settings.text(key); name && name != "sentence_embedding")
      settings.refuse(key, "only sentence_embedding can be normalized");
  }
}

/// `name` is that of a class of PyTorch, or one of transformers' names for a function.
EmbeddingConfig::Activation read_head_activation(const ConfigReader& settings,
                                                 std::string_view key) {
  const std::string name = settings.text(key).value_or("tanh");
  const std::string last = lower_case(name.substr(name.rfind('.') + 1));
  return choose(settings, key, last, head_activations, &HeadActivationName::name).activation;
}

EmbeddingConfig::Activation read_dense(const std::filesystem::path& config) {
  static constexpr auto variants = std::to_array<ConfigReader::Unsupported>({
      {"use_residual", "false", "a Dense module with a residual"},
      {"module_input_name", R"("sentence_embedding")", "a Dense module on another value"},
  });
  const ConfigReader settings = ConfigReader::from_json_file(config);
  settings.refuse_any(variants);
  return read_head_activation(settings, "activation_function");
}

/// That for a match, and then perhaps that for none.
std::vector<uint32_t> read_answer_tokens(const std::filesystem::path& config, uint32_t vocabulary) {
  const ConfigReader settings = ConfigReader::from_json_file(config);
  std::vector tokens{settings.required_integer("true_token_id", 0, vocabulary - 1)};
  if (const auto no = settings.integer("false_token_id", 0, vocabulary - 1)) tokens.push_back(*no);
  return tokens;
}

}  // namespace

std::optional<EmbeddingConfig> read_pooling_config(const std::filesystem::path& folder) {
  const std::optional<SentenceModules> modules = read_sentence_modules(folder);
  if (modules && modules->logit_score_config) {
    const size_t labels = read_answer_tokens(*modules->logit_score_config, max_width).size();
    return EmbeddingConfig{Pooling::last, false, {}, static_cast<uint32_t>(labels)};
  }
  if (!modules || !modules->pooling_config) return std::nullopt;
  if (modules->normalize_config) check_normalize(*modules->normalize_config);
  EmbeddingConfig config{
      .pooling = read_mode(ConfigReader::from_json_file(*modules->pooling_config)),
      .normalizes = modules->normalize_config.has_value(),
      .labels = modules->is_cross_encoder ? 1U : 0U};
  for (const auto& dense : modules->dense_configs) config.dense.push_back(read_dense(dense));
  return config;
}

EmbeddingConfig read_encoder_head(const ConfigReader& config) {
  const auto classes = config.texts("architectures").value_or(std::vector<std::string>());
  if (classes.empty() || !classes.front().ends_with("ForSequenceClassification")) {
    return {.normalizes = false};
  }
  const auto names = config.object("id2label");
  const size_t labels =
      names ? names->keys().size() : config.integer("num_labels", 1, max_width).value_or(2);
  if (labels != 1) {
    config.refuse(
        "architectures",
        fmt::format("there is no support for a classifier of {} labels; a reranker has one",
                    labels));
  }
  constexpr std::string_view key = "classifier_pooling";
  return {
      .pooling = choose(config, key, config.text(key).value_or("cls"), modes, &Mode::name).pooling,
      .normalizes = false,
      .labels = 1,
      .classifier_activation = read_head_activation(config, "classifier_activation")};
}

std::vector<StoredTensor> read_dense_modules(const std::filesystem::path& folder) {
  const SentenceModules modules = read_sentence_modules(folder).value_or(SentenceModules());
  std::vector<StoredTensor> tensors;
  for (size_t i = 0; i < modules.dense_configs.size(); ++i) {
    for (StoredTensor& tensor : read_safetensors_folder(modules.dense_configs[i].parent_path())) {
      tensor.name = fmt::format("{}.{}", EmbeddingConfig::dense_role(i), tensor.name);
      tensors.push_back(std::move(tensor));
    }
  }
  return tensors;
}

void keep_answer_rows(const std::filesystem::path& folder, Checkpoint& checkpoint) {
  const auto config = read_sentence_modules(folder).value_or(SentenceModules()).logit_score_config;
  auto& tensors = checkpoint.tensors;
  const auto head =
      tensors.find(tensors.contains("head.weight") ? "head.weight" : "token_embedding.weight");
  if (!config || head == tensors.end()) return;
  if (checkpoint.config.logit_cap != 0) {
    fail(ErrorKind::unsupported, "{}: there is no support for scores from capped logits",
         config->string());
  }
  std::vector<float> rows;
  for (const uint32_t token : read_answer_tokens(*config, head->second.rows)) {
    std::ranges::copy(float_rows(head->second, token, 1), std::back_inserter(rows));
  }
  tensors["classifier.weight"] =
      reshaped(tensor_from_floats(head->second.name, rows), head->second.columns);
  tensors.erase("head.weight");
}

}  // namespace tenon
