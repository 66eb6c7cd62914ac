#include "loaders/config/backend_settings.hpp"

#include <algorithm>
#include <limits>

#include "core/support/parse_number.hpp"

namespace tenon {
namespace {

BackendName read_backend_name(const ConfigValue& value) {
  const std::vector<std::string_view> parts = split(value.string(), ':');
  BackendName backend{.name = std::string(parts.front()), .origin = value.origin};
  if (parts.size() == 2) backend.device = parse_number<uint32_t>(parts.back());
  if (backend.name.find('/') != std::string::npos) {
    value.reject("a plugin's name (its folder goes in TENON_PLUGIN_PATH or plugins.paths)");
  }
  if (backend.name.empty() || (parts.size() > 1 && !backend.device)) {
    value.reject(R"(the name of a plugin or a group, as in "cpu" or, for a device, "cuda:1")");
  }
  return backend;
}

/// "3", "8-47" or "8-".
std::optional<PlacementRule::LayerRange> parse_range(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, '-');
  const std::optional<uint32_t> first = parse_number<uint32_t>(ends.front());
  const std::optional<uint32_t> last = ends.back().empty() ? std::numeric_limits<uint32_t>::max()
                                                           : parse_number<uint32_t>(ends.back());
  if (ends.size() > 2 || !first || !last || *first > *last) return std::nullopt;
  return PlacementRule::LayerRange{*first, *last};
}

std::vector<PlacementRule::LayerRange> read_layers(const ConfigValue& value) {
  std::vector<PlacementRule::LayerRange> ranges;
  for (const std::string_view part : split(value.text, ',')) {
    const auto range = parse_range(part);
    // A bare 8 could as well mean the first eight layers.
    if (!range || value.type != ConfigValue::Type::string) {
      value.reject(R"(a string of layers and rising ranges, as in "8-47" or "0,3,8-")");
    }
    ranges.push_back(*range);
  }
  return ranges;
}

/// An empty list would match every node, the opposite of what it seems to say.
std::vector<ConfigValue> read_filter(const ConfigValue& value) {
  std::vector<ConfigValue> items = value.list();
  if (items.empty()) value.reject("a list of at least one name, or left out");
  return items;
}

std::vector<std::string> read_ops(const ConfigValue& value) {
  std::vector<std::string> ops;
  for (const ConfigValue& item : read_filter(value)) {
    ops.emplace_back(op_names()[item.choice(op_names())]);
  }
  return ops;
}

std::vector<const Encoding*> read_encodings(const ConfigValue& value) {
  std::vector<std::string_view> names;
  for (const Encoding& encoding : known_encodings()) names.push_back(encoding.name);
  std::vector<const Encoding*> encodings;
  for (const ConfigValue& item : read_filter(value)) {
    encodings.push_back(&known_encodings()[item.choice(names)]);
  }
  return encodings;
}

}  // namespace

bool is_plugin_name(std::string_view name) {
  return !name.empty() && name.front() != '-' && name.front() != '_' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

std::vector<BackendName> read_backend_names(const ConfigValue& list) {
  std::vector<BackendName> names;
  for (const ConfigValue& item : list.list()) names.push_back(read_backend_name(item));
  return names;
}

BackendRule read_backend_rule(const ConfigValue& table,
                              std::span<const std::string_view> all_keys) {
  PlacementRule nodes{.origin = table.origin};
  for (const ConfigValue& value : table.members()) {
    if (value.name == "ops") {
      nodes.ops = read_ops(value);
    } else if (value.name == "layers") {
      nodes.layers = read_layers(value);
    } else if (value.name == "encodings") {
      nodes.encodings = read_encodings(value);
    } else if (value.name != "backend") {
      value.reject_key(all_keys);
    }
  }
  return {std::move(nodes), read_backend_name(table.member("backend"))};
}

}  // namespace tenon
