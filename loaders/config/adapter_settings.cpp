#include "loaders/config/adapter_settings.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"
#include "loaders/config/keys.hpp"

namespace tenon {
namespace {

std::string name_of(const std::filesystem::path& path) {
  std::filesystem::path normal = path.lexically_normal();
  if (!normal.has_filename()) normal = normal.parent_path();
  return (normal.extension() == ".gguf" ? normal.stem() : normal.filename()).string();
}

}  // namespace

void assign_adapters(const Assignment& a) {
  std::vector<AdapterSource>& adapters = a.settings.adapters;
  adapters.clear();
  for (const ConfigValue& item : a.value.list()) {
    const NamedModel given = NamedModel::parse(item.string(), item.origin);
    AdapterSource adapter{given.name, a.path(given.model)};
    if (adapter.name.empty()) adapter.name = name_of(adapter.path);
    if (std::ranges::count(adapters, adapter.name, &AdapterSource::name) > 0) {
      fail(ErrorKind::invalid_argument,
           "{}: two adapters are named '{}'; name one of them, as in NAME={}", item.origin,
           adapter.name, given.model);
    }
    adapters.push_back(std::move(adapter));
  }
}

}  // namespace tenon
