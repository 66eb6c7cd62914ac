#include <map>

#include "host/api/json_report.hpp"
#include "host/api/model.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/model/stored_model.hpp"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

/// Why `work` failed, or null if it did not. A cancellation is no fault of the model.
Json failure_of(const auto& work) {
  try {
    work();
    return nullptr;
  } catch (const std::runtime_error& error) {
    if (current_error().kind() == ErrorKind::cancelled) throw;
    return error.what();
  }
}

void check_generation(const GenerationConfig& config) { config.expect_supported(config.sampling); }

void add_tensors(const fs::path& path, Json& report) {
  struct Total {
    uint64_t tensors = 0;
    uint64_t bytes = 0;
  };
  std::map<std::string, Total> types;
  uint64_t elements = 0;
  Json tensors = Json::array();
  for (const StoredTensor& tensor : stored_tensors(path)) {
    ++types[tensor.type].tensors;
    types[tensor.type].bytes += tensor.bytes;
    elements += checked_product(tensor.shape).value_or(0);
    tensors.push_back({{"name", tensor.name}, {"type", tensor.type}, {"shape", tensor.shape}});
  }
  report["tensors"] = std::move(tensors);
  report["elements"] = elements;
  report["types"] = Json::object();
  for (const auto& [type, total] : types)
    report["types"][type] = {{"tensors", total.tensors}, {"bytes", total.bytes}};
}

Json shape_of(const ModelConfig& c) {
  Json shape{{"layers", c.layers},     {"width", c.hidden},    {"heads", c.heads},
             {"kv_heads", c.kv_heads}, {"context", c.context}, {"vocabulary", c.vocabulary}};
  if (c.experts.count > 0)
    shape.update({{"experts", c.experts.count}, {"experts_per_token", c.experts.top_k}});
  return shape;
}

/// Through the public call, so that it fails just as a user's chat would.
void try_chat(const fs::path& path, const Log& log) {
  const tenon_tokenizer tokenizer{std::make_shared<const Text>(path, log)};
  constexpr std::string_view hello = "Hello.";
  const tenon_chat_message message{"user", hello.data(), hello.size()};
  const tenon_chat chat{.size = sizeof chat, .messages = &message, .message_count = 1};
  tenon_tokens prompt{};
  const std::unique_ptr<tenon_error, decltype(&tenon_error_release)> error(
      tenon_tokenize_chat(&tokenizer, &chat, &prompt), tenon_error_release);
  tenon_tokens_release(&prompt);
  if (error) fail(ErrorKind::invalid_file, "{}", error->message);
}

Json inspect(RuntimeState& runtime, std::string_view name, const tenon_load_options& options) {
  settings_for(runtime, options);  // A wrong setting is the caller's fault, not the model's.
  const fs::path path = fetch_model(runtime, name, options);
  Json report{{"path", path.string()},
              {"architecture", stored_architecture(path)},
              {"shape", Json::object()},
              {"chat_template", nullptr}};
  add_tensors(path, report);
  bool generates = false;
  Json load_error = failure_of([&] {
    const ModelConfig config = load_checkpoint(path, {}).config;
    report["shape"] = shape_of(config);
    generates = !config.embedding;
    ModelSource source = open_model(runtime, path.string(), options);
    plan_models(runtime, source, options);
    const auto& encoder = source.vision.encoder;
    report["vision_encoder"] = encoder ? Json(encoder->source) : Json();
    report["vision_error"] = encoder ? Json() : Json(source.vision.why_not);
    if (generates) return check_generation(load_generation_config(path));
    load_sentence_settings(path);
  });
  Json tokenizer_error;
  try {
    const TextAssets assets = load_text_assets(path, {});
    if (!assets.chat_template.empty()) report["chat_template"] = assets.chat_template;
    if (generates && load_error.is_null())
      load_error = failure_of([&] { check_generation(assets.generation); });
  } catch (const Error& error) {
    tokenizer_error = error.what();
    // A model with no tokenizer at all is meant for token ids, and does run.
    if (error.kind() != ErrorKind::not_found && load_error.is_null()) load_error = tokenizer_error;
  }
  const Json template_error = failure_of([&] {
    if (!report["chat_template"].is_null()) try_chat(path, runtime.log);
  });
  report.update({{"tokenizer_error", tokenizer_error},
                 {"chat_template_error", template_error},
                 {"runs", load_error.is_null()},
                 {"load_error", load_error}});
  return report;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_inspect(tenon_runtime* runtime, const char* name,
                                 const tenon_load_options* options, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_model_inspect");
    *json =
        export_json(inspect(*state, required_text(name, "name"), read_struct(options, "options")));
  });
}
