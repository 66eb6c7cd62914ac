#include <algorithm>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {
namespace {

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
  if (report.contains("vision_error")) line("takes images", yes_unless("vision_error"));
  const bool only_ids = report["load_error"].is_null() && !report["tokenizer_error"].is_null();
  line("runs here", only_ids ? "only on token ids" : yes_unless("load_error"));
  for (const Json& tensor : report.value("tensors", Json::array())) {
    print(fmt::format("{:<8}{:<22}{}\n", tensor["type"].get<std::string>(), tensor["shape"].dump(),
                      tensor["name"].get<std::string>()));
  }
}

void print_template(const InspectOptions& options, Console& console) {
  const api::Runtime runtime = start_file_runtime(options.model, console);
  const std::string path =
      api::model_locate(runtime, options.model.name, {.on_progress = show_progress(console)});
  const std::string source = load_tokenizer(runtime, path, console).chat_template();
  if (source.empty()) fail(ErrorKind::not_found, "{} has no chat template", path);
  print(source);
}

}  // namespace

void inspect(const InspectOptions& options, Console& console) {
  if (options.chat_template) return print_template(options, console);
  const std::string path = locate_model(options.model.name, options.model, console);
  Json report = Json::parse(api::model_inspect(start_runtime(options.model, console), path));
  report["path"] = path;  // With its exact bytes.
  if (!options.tensors) report.erase("tensors");
  options.json ? print_json(report) : print_text(report);
}

}  // namespace tenon::cli
