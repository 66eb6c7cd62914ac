#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "loaders/config/config_value.hpp"
#include "loaders/config/settings.hpp"

namespace tenon {

inline constexpr std::array<std::string_view, 4> rule_keys{
    "backends.place.ops", "backends.place.layers", "backends.place.encodings",
    "backends.place.backend"};

/// Whether a plugin or a group may be called so: a-z and 0-9, and after the first also '-' and '_'.
bool is_plugin_name(std::string_view name);

std::vector<BackendName> read_backend_names(const ConfigValue& list);

/// A [[backends.place]] table. `all_keys` are offered in place of one that it does not know.
BackendRule read_backend_rule(const ConfigValue& table, std::span<const std::string_view> all_keys);

}  // namespace tenon
