#include "host/cli/model_source.hpp"

#include <algorithm>

#include "core/runtime/thread_pool.hpp"
#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/library.hpp"
#include "loaders/model/stored_model.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon::cli {

namespace fs = std::filesystem;

uint32_t thread_count(const Settings& settings) { return ThreadPool(settings.threads).size(); }

QuantizeProgress quantizing_progress(Console& console) {
  return [&console](uint64_t done, uint64_t total) {
    console.progress("quantizing", done, total, Console::Unit::bytes);
    return !interrupted();
  };
}

Pinner::Progress hashing_progress(Console& console) {
  return [&console](std::string_view file, uint64_t done, uint64_t total) {
    console.progress(fmt::format("hashing {}", file), done, total, Console::Unit::bytes);
    return !interrupted();
  };
}

fs::path locate_model(const std::string& name, const Settings& settings, Console& console,
                      const HubSettings& hub) {
  const auto show = [&](std::string_view file, uint64_t done, uint64_t total) {
    return show_download(console, file, done, total);
  };
  fs::path path = resolve_model(
      name, hub, show, console.log(),
      hub_quantizer(thread_count(settings), quantizing_progress(console), console.log()));
  console.end_progress();
  return path;
}

fs::path locate_weights(const std::string& name, const Settings& settings, Console& console) {
  fs::path path = locate_model(name, settings, console);
  if (!settings.pins.empty())
    Pinner().verify({"model", name, path}, settings.pins, hashing_progress(console), console.log());
  if (!settings.adapters.empty())
    console.log().warn("the setting lora does not apply to this command");
  return path;
}

void warn_of_unsupported_text(const fs::path& model, Console& console) {
  try {
    load_text_assets(model, {});
  } catch (const Error& error) {
    // Any other fault is for a load to report.
    if (error.kind() == ErrorKind::unsupported)
      console.log().warn("the model cannot read or write text: {}", error.what());
  }
}

std::vector<fs::path> inputs_of(const fs::path& model, const Settings& settings,
                                std::vector<fs::path> others) {
  const auto add = [&](const fs::path& path) {
    for (const auto& entry : stored_files(path)) others.push_back(entry.second);
  };
  std::ranges::replace(others, fs::path("-"), fs::path("/dev/stdin"));
  others.insert(others.end(), settings.pins.begin(), settings.pins.end());
  add(model);
  for (const AdapterSource& adapter : settings.adapters) add(adapter.path);
  return others;
}

}  // namespace tenon::cli
