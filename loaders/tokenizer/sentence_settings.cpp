#include "loaders/tokenizer/sentence_settings.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/sentence_modules.hpp"

namespace tenon {
namespace {

using std::filesystem::path;

constexpr const char* transformer_config = "sentence_bert_config.json";

std::string gguf_key(std::string_view name) { return fmt::format("tenon.embedding.{}", name); }

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::find(keys, key) != keys.end();
}

[[noreturn]] void refuse_setting(JsonField field) {
  field.reject(ErrorKind::unsupported, "would change the results, and is not supported");
}

void expect(JsonField field, std::string_view only) {
  if (field && field.get<std::string_view>() != only) refuse_setting(field);
}

/// 0 for none. Tokenizers with no limit state 1e30.
uint32_t read_limit(JsonField field) {
  if (!field || field.get<float>() > 1e9F) return 0;
  if (field.get<float>() < 1) field.reject(ErrorKind::invalid_file, "must be at least 1");
  return static_cast<uint32_t>(field.get<float>());
}

bool is_left(JsonField side) {
  return is_among(side.find<std::string_view>().value_or(""), {"left", "Left"});
}

/// Arguments that sentence-transformers passes on to transformers.
void read_arguments(JsonField arguments, SentenceSettings& settings) {
  arguments.for_each_member([&](std::string_view key, JsonField value) {
    if (key == "model_max_length") {
      settings.max_seq_length = read_limit(value);
    } else if (key == "truncation_side") {
      settings.truncates_left = is_left(value);
    } else if (!is_among(key, {"attn_implementation", "device_map", "dtype", "padding_side",
                               "torch_dtype", "trust_remote_code", "use_fast"})) {
      refuse_setting(value);
    }
  });
}

/// What sentence-transformers asks of the transformer, for the modules that follow it.
struct TransformerTask {
  std::string_view name;
  std::string_view output;
  std::string_view method_output;
};

TransformerTask task_for(const SentenceModules& modules) {
  if (modules.logit_score_config) return {"text-generation", "causal_logits", "logits"};
  if (!modules.pooling_config) return {"sequence-classification", "scores", "logits"};
  return {"feature-extraction", "token_embeddings", "last_hidden_state"};
}

void read_transformer_module(const JsonDocument& module, const SentenceModules& modules,
                             SentenceSettings& settings) {
  const TransformerTask task = task_for(modules);
  settings.pairs_are_chats = modules.logit_score_config.has_value();
  if (const JsonField length = module["max_seq_length"])
    settings.max_seq_length = read_limit(length);
  module.root().for_each_member([&](std::string_view key, JsonField value) {
    if (is_among(key, {"config_args", "config_kwargs", "model_args", "model_kwargs",
                       "processor_kwargs", "tokenizer_args"})) {
      read_arguments(value, settings);
    } else if (key == "transformer_task") {
      expect(value, task.name);
    } else if (key == "module_output_name") {
      expect(value, task.output);
    } else if (key == "modality_config") {
      // With `message`, every text goes through the chat template.
      settings.pairs_are_chats = static_cast<bool>(value["message"]);
      if (value["message"] && !modules.is_cross_encoder) refuse_setting(value["message"]);
      expect(value["message"]["format"], "flat");
      expect(value["text"]["method"], "forward");
      expect(value["text"]["method_output_name"], task.method_output);
    } else if (!value.is_off() &&
               !is_among(key, {"do_lower_case", "document_length", "max_seq_length",
                               "query_expansion", "query_length", "unpad_inputs"})) {
      refuse_setting(value);
    }
  });
}

void read_prompts(const JsonDocument& model, SentenceSettings& settings) {
  model["prompts"].for_each_member([&](std::string_view name, JsonField text) {
    settings.prompts.emplace(name, text.find<std::string_view>().value_or(""));
  });
  settings.default_prompt_name = model["default_prompt_name"].find<std::string_view>().value_or("");
  // Every model has these two, which are empty unless it says otherwise.
  if (is_among(settings.default_prompt_name, {"query", "document"}))
    settings.prompts.try_emplace(settings.default_prompt_name);
}

void check_default_prompt(const SentenceSettings& settings, std::string_view source) {
  const std::string& name = settings.default_prompt_name;
  if (name.empty() || settings.prompts.contains(name)) return;
  fail(ErrorKind::invalid_file, "{}: default_prompt_name is '{}', which is not among its prompts",
       source, name);
}

/// The first of the places where a reranker may name the function of its logit decides.
bool scores_are_logits(const JsonDocument& model, const JsonDocument& config) {
  for (const JsonField name :
       {model["activation_fn"], config["sentence_transformers"]["activation_fn"],
        config["sbert_ce_default_activation_function"]}) {
    if (!name) continue;
    if (name.get<std::string_view>().ends_with(".Identity")) return true;
    if (name.get<std::string_view>().ends_with(".Sigmoid")) return false;
    refuse_setting(name);
  }
  return false;
}

bool is_encoder(const JsonDocument& config) {
  const ModelFamily* family =
      find_family_of_model_type(config["model_type"].find<std::string_view>().value_or(""));
  return family != nullptr && family->hf.is_encoder;
}

}  // namespace

SentenceSettings read_sentence_settings(const path& folder) {
  const JsonDocument tokenizer(folder / "tokenizer_config.json");
  const JsonDocument config(folder / "config.json");
  const auto modules = read_sentence_modules(folder);
  // A generating model's model_max_length limits nothing, and may be anything.
  if (!modules && !is_encoder(config)) return {};
  const JsonDocument model(folder / "config_sentence_transformers.json");
  SentenceSettings settings{.max_seq_length = read_limit(tokenizer["model_max_length"]),
                            .truncates_left = is_left(tokenizer["truncation_side"]),
                            .scores_are_logits = scores_are_logits(model, config)};
  if (!modules) return settings;

  read_transformer_module(JsonDocument(folder / transformer_config), *modules, settings);
  expect(model["model_type"], modules->is_cross_encoder ? "CrossEncoder" : "SentenceTransformer");
  read_prompts(model, settings);
  check_default_prompt(settings, model.name());
  settings.truncate_dim = read_limit(model["truncate_dim"]);
  if (const auto& pooling = modules->pooling_config) {
    settings.include_prompt = JsonDocument(*pooling)["include_prompt"].find<bool>().value_or(true);
  }
  return settings;
}

SentenceSettings read_sentence_settings(const GgufMetadata& metadata) {
  const auto texts = [&](std::string_view name) {
    using Texts = std::vector<std::string_view>;
    return metadata.find<Texts>(gguf_key(name)).value_or(Texts{});
  };
  SentenceSettings settings{
      .max_seq_length = metadata.find<uint32_t>(gguf_key("max_seq_length")).value_or(0),
      .truncates_left = metadata.find<bool>(gguf_key("truncates_left")).value_or(false),
      .default_prompt_name = std::string(
          metadata.find<std::string_view>(gguf_key("default_prompt_name")).value_or("")),
      .include_prompt = metadata.find<bool>(gguf_key("include_prompt")).value_or(true),
      .truncate_dim = metadata.find<uint32_t>(gguf_key("truncate_dim")).value_or(0),
      .pairs_are_chats = metadata.find<bool>(gguf_key("pairs_are_chats")).value_or(false),
      .scores_are_logits = metadata.find<bool>(gguf_key("scores_are_logits")).value_or(false)};
  const auto names = texts("prompt_names");
  const auto prompts = texts("prompts");
  if (names.size() != prompts.size()) {
    fail(ErrorKind::invalid_file, "{}: {} has {} entries, but there are {} names",
         metadata.source(), gguf_key("prompts"), prompts.size(), names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) settings.prompts.emplace(names[i], prompts[i]);
  check_default_prompt(settings, metadata.source());
  return settings;
}

void write_sentence_settings(const SentenceSettings& settings, GgufFields& fields) {
  if (settings.max_seq_length > 0) fields.set(gguf_key("max_seq_length"), settings.max_seq_length);
  if (settings.truncates_left) fields.set(gguf_key("truncates_left"), true);
  if (settings.truncate_dim > 0) fields.set(gguf_key("truncate_dim"), settings.truncate_dim);
  if (settings.pairs_are_chats) fields.set(gguf_key("pairs_are_chats"), true);
  if (settings.scores_are_logits) fields.set(gguf_key("scores_are_logits"), true);
  if (settings.prompts.empty()) return;
  std::vector<std::string> names;
  std::vector<std::string> prompts;
  for (const auto& [name, prompt] : settings.prompts) {
    names.push_back(name);
    prompts.push_back(prompt);
  }
  fields.set(gguf_key("prompt_names"), names);
  fields.set(gguf_key("prompts"), prompts);
  fields.set(gguf_key("default_prompt_name"), settings.default_prompt_name);
  fields.set(gguf_key("include_prompt"), settings.include_prompt);
}

bool lowers_sentences(const path& folder) {
  return is_present(folder / "modules.json") &&
         JsonDocument(folder / transformer_config)["do_lower_case"].find<bool>() == true;
}

}  // namespace tenon
