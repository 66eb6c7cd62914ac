#include <tenon/tools.hpp>

#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"

namespace tenon::cli {
namespace {

uint64_t flags_of(const PluginStoreOptions& options) {
  return options.system ? uint64_t{TENON_PLUGIN_SYSTEM} : 0;
}

}  // namespace

void plugin_install(const PluginStoreOptions& options, Console& console) {
  stop_catching_interrupts();
  const Json copy = Json::parse(api::plugin_install(start_runtime(options.flags, console),
                                                    options.plugin, flags_of(options)));
  print(fmt::format("installed {} {} as {}\n", text_at(copy, "name"), text_at(copy, "version"),
                    text_at(copy, "manifest")));
}

void plugin_remove(const PluginStoreOptions& options, Console& console) {
  const Json removed = Json::parse(
      api::plugin_remove(start_runtime(options.flags, console), options.plugin, flags_of(options)));
  print(fmt::format("removed {}\n", text_at(removed, "manifest")));
}

}  // namespace tenon::cli
