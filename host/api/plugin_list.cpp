#include "host/api/plugin_list.hpp"

#include <nlohmann/json.hpp>

namespace tenon::library {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const PluginStatus& plugin) {
  Json devices = Json::array();
  for (const DeviceInfo& device : plugin.devices) {
    devices.push_back({{"description", device.description},
                       {"driver", device.driver},
                       {"memory_domain", device.memory_domain}});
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

}  // namespace

std::string plugins_to_json(std::span<const PluginStatus> plugins) {
  Json list = Json::array();
  for (const PluginStatus& plugin : plugins) list.push_back(describe(plugin));
  return list.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tenon::library
