#include <fmt/core.h>

#include "host/cli/commands.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

std::string describe_plugin(const Json& plugin) {
  std::string lines = text_at(plugin, "name");
  const auto add = [&lines](std::string_view label, std::string_view value) {
    lines += fmt::format("  {:<9} {}\n", label, value);
  };
  // A manifest that cannot be read has no more than a name.
  if (const std::string version = text_at(plugin, "version"); !version.empty()) {
    lines += fmt::format(" {} (ABI {}, group {}, priority {}, evidence: {})", version,
                         text_at(plugin, "abi"), text_at(plugin, "group"),
                         plugin.at("priority").get<int>(), text_at(plugin, "evidence"));
  }
  lines += '\n';
  add("manifest", text_at(plugin, "manifest"));
  if (!plugin.at("usable").get<bool>()) add("refused", text_at(plugin, "refusal"));
  size_t index = 0;
  for (const Json& device : plugin.at("devices")) {
    const std::string driver = text_at(device, "driver");
    add(fmt::format("device {}", index++),
        text_at(device, "description") + (driver.empty() ? "" : ", driver " + driver));
    if (!device.at("usable").get<bool>()) add("", "refused: " + text_at(device, "refusal"));
  }
  return lines;
}

}  // namespace

void plugin_list(const PluginListOptions& options, Console& console) {
  stop_catching_interrupts();
  const std::string json = start_runtime(options.flags, console).list_plugins();
  if (options.json) return print(json);
  const Json plugins = Json::parse(json);
  if (plugins.empty()) console.log().warn("no plugin was found; see `tenon plugin install --help`");
  for (const Json& plugin : plugins) print(describe_plugin(plugin));
}

}  // namespace tenon::cli
