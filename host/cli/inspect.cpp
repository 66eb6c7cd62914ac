#include <map>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/model_source.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/settings.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/model/stored_model.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// Why `work` failed, or null if it did not.
Json failure_of(const auto& work) {
  try {
    work();
    return nullptr;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

void check_sampling(const TextAssets::Sampling& sampling) {
  if (sampling.rules_out(sampling.temperature != 0))
    fail(ErrorKind::unsupported, "{}", sampling.unsupported);
}

void add_tensors(const fs::path& path, bool lists_each, Json& report) {
  struct Total {
    uint64_t tensors = 0;
    uint64_t bytes = 0;
  };
  std::map<std::string, Total> types;
  uint64_t elements = 0;
  for (const StoredTensor& tensor : stored_tensors(path)) {
    ++types[tensor.type].tensors;
    types[tensor.type].bytes += tensor.bytes;
    elements += checked_product(tensor.shape).value_or(0);
    if (lists_each)
      report["tensors"].push_back(
          {{"name", tensor.name}, {"type", tensor.type}, {"shape", tensor.shape}});
  }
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

void print_text(const Json& report) {
  const auto line = [](std::string_view label, const std::string& value) {
    print(fmt::format("{:<19}{}\n", label, value));
  };
  const auto yes_unless = [&](const char* key) {
    return report[key].is_null() ? "yes" : "no: " + report[key].get<std::string>();
  };
  line("path", report["path"]);
  line("architecture", report["architecture"]);
  for (const auto& [key, value] : report["shape"].items()) {
    std::string label = key;
    std::ranges::replace(label, '_', ' ');
    line(label, value.dump());
  }
  line("stored numbers", fmt::format("{:.1f} million", report["elements"].get<double>() / 1e6));
  for (const auto& [type, total] : report["types"].items()) {
    line(type, fmt::format("{} in {} tensors", size_text(total["bytes"]), total["tensors"].dump()));
  }
  line("tokenizer", yes_unless("tokenizer_error"));
  line("chat template", report["chat_template"].is_null() ? "none"
                        : report["chat_template_error"].is_null()
                            ? "yes; --template prints it"
                            : "fails: " + report["chat_template_error"].get<std::string>());
  const bool only_ids = report["load_error"].is_null() && !report["tokenizer_error"].is_null();
  line("runs here", only_ids ? "only on token ids" : yes_unless("load_error"));
  for (const Json& tensor : report.value("tensors", Json::array())) {
    print(fmt::format("{:<8}{:<22}{}\n", tensor["type"].get<std::string>(), tensor["shape"].dump(),
                      tensor["name"].get<std::string>()));
  }
}

}  // namespace

void inspect(const InspectOptions& options, Console& console) {
  const fs::path path =
      locate_model(options.model.name, read_settings(options.model, console), console);
  if (options.chat_template) {
    const std::string source = load_text_assets(path, console.log()).chat_template;
    if (source.empty()) fail(ErrorKind::not_found, "{} has no chat template", path.string());
    return print(source);
  }
  Json report{{"path", path.string()},
              {"architecture", stored_architecture(path)},
              {"shape", Json::object()},
              {"chat_template", nullptr}};
  add_tensors(path, options.tensors, report);
  const api::Runtime runtime = start_runtime(options.model, console);
  bool generates = false;
  Json load_error = failure_of([&] {
    const ModelConfig config = load_checkpoint(path, {}).config;
    report["shape"] = shape_of(config);
    generates = !config.embedding;
    runtime.estimate_model(path);
    if (generates) return check_sampling(load_sampling_settings(path));
    load_sentence_settings(path);
  });
  Json tokenizer_error;
  try {
    const TextAssets assets = load_text_assets(path, {});
    if (!assets.chat_template.empty()) report["chat_template"] = assets.chat_template;
    if (generates && load_error.is_null())
      load_error = failure_of([&] { check_sampling(assets.sampling); });
  } catch (const Error& error) {
    tokenizer_error = error.what();
    // A model with no tokenizer at all is meant for token ids, and does run.
    if (error.kind() != ErrorKind::not_found && load_error.is_null()) load_error = tokenizer_error;
  }
  const Json template_error = failure_of([&] {
    if (!report["chat_template"].is_null()) runtime.load_tokenizer(path).chat({{"user", "Hello."}});
  });
  report.update({{"tokenizer_error", tokenizer_error},
                 {"chat_template_error", template_error},
                 {"runs", load_error.is_null()},
                 {"load_error", load_error}});
  options.json ? print_json(report) : print_text(report);
}

}  // namespace tenon::cli
