#include "host/api/json_report.hpp"
#include "host/api/runtime.hpp"
#include "loaders/plugins/plugin_store.hpp"

namespace tenon::library {
namespace {

Json describe(const PluginStatus& plugin) {
  Json devices = Json::array();
  for (uint32_t index = 0; index < plugin.devices.size(); ++index) {
    const DeviceInfo& device = plugin.devices[index];
    const bool is_usable = !plugin.refused_devices.contains(index);
    devices.push_back({{"description", device.description},
                       {"driver", device.driver},
                       {"memory_domain", device.memory_domain},
                       {"usable", is_usable},
                       {"refusal", is_usable ? Json() : Json(plugin.refused_devices.at(index))}});
  }
  const Manifest& manifest = plugin.manifest;
  return {{"name", manifest.name},
          {"group", manifest.group},
          {"version", manifest.version},
          {"abi", manifest.abi()},
          {"priority", manifest.priority},
          {"evidence", manifest.evidence},
          {"manifest", manifest.path.string()},
          {"library", manifest.library.string()},
          {"usable", plugin.usable()},
          {"refusal", plugin.usable() ? Json() : Json(plugin.refusal)},
          {"devices", devices}};
}

InstallScope read_scope(uint64_t flags) {
  check_flags(flags, TENON_PLUGIN_SYSTEM, "flags");
  return (flags & TENON_PLUGIN_SYSTEM) != 0 ? InstallScope::system : InstallScope::user;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_runtime_list_plugins(tenon_runtime* runtime, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_runtime_list_plugins");
    Json list = Json::array();
    for (const tenon::PluginStatus& plugin : state->plugins.list())
      list.push_back(describe(plugin));
    *json = export_json(list);
  });
}

tenon_error* tenon_runtime_start_backends(tenon_runtime* runtime) {
  return guarded(
      [&] { begin_blocking_call(runtime, "tenon_runtime_start_backends")->plugins.policy(); });
}

tenon_error* tenon_plugin_install(tenon_runtime* runtime, const char* path, uint64_t flags,
                                  tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_plugin_install");
    const tenon::Manifest copy =
        install_plugin(state->plugins, required_path(path, "path"), read_scope(flags));
    *json = export_json(
        {{"name", copy.name}, {"version", copy.version}, {"manifest", copy.path.string()}});
  });
}

tenon_error* tenon_plugin_remove(tenon_runtime* runtime, const char* name, uint64_t flags,
                                 tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_plugin_remove");
    const std::filesystem::path manifest =
        remove_plugin(state->plugins, required_text(name, "name"), read_scope(flags));
    *json = export_json({{"manifest", manifest.string()}});
  });
}
