#include "loaders/plugins/catalog.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "loaders/config/user_folders.hpp"
#include "loaders/files/file.hpp"
#include "loaders/plugins/library.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

Catalog::Entry read_entry(const fs::path& file) {
  Catalog::Entry entry;
  try {
    entry.manifest = read_manifest(file);
  } catch (const Error& error) {
    entry.manifest = {.path = file, .name = file.stem(), .group = file.stem()};
    entry.damage = error.what();
  }
  entry.stamp = stamp_of(entry.manifest);
  return entry;
}

bool is_outdated(const Catalog::Entry& entry) { return entry.stamp != stamp_of(entry.manifest); }

bool is_loaded(const Catalog::Entry& entry) {
  return std::ranges::any_of(
      entry.attempts, [](const auto& made) { return made.second.plugin.backend != nullptr; });
}

}  // namespace

Catalog::Catalog(const PluginSettings& settings, const fs::path& host_folder,
                 const PluginLoader& loader, const Log& log)
    : loader_(loader) {
  for (const fs::path& folder : settings.paths) {
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) {
      log.warn("{} is on the plugin path, but is not a folder", folder.string());
    }
    add_folder(folder, log);
  }
  if (const auto folder = user_plugin_folder()) add_folder(*folder, log);
  add_folder(settings.system_dir, log);
  add_folder(host_folder / "tenon" / "plugins", log);
}

void Catalog::add_folder(const fs::path& folder, const Log& log) {
  std::error_code ignored;
  const auto is_same = [&](const fs::path& other) {
    return other == folder || fs::equivalent(other, folder, ignored);
  };
  if (std::ranges::any_of(folders_, is_same)) return;
  folders_.push_back(folder);
  if (!fs::is_directory(folder, ignored)) return;
  try {
    for (const fs::path& file : manifest_files(folder)) entries_.push_back(read_entry(file));
  } catch (const Error& error) {
    log.warn("no plugin is taken from a folder: {}", error.what());
  }
}

void Catalog::refresh() {
  std::erase_if(entries_, [](const Entry& entry) {
    return !is_loaded(entry) && !is_present(entry.manifest.path);
  });
  for (Entry& entry : entries_) {
    if (!is_loaded(entry) && is_outdated(entry)) entry = read_entry(entry.manifest.path);
    std::erase_if(entry.attempts,
                  [](const auto& made) { return made.second.plugin.backend == nullptr; });
    for (auto& [key, made] : entry.attempts) {
      made.should_retry_devices = !made.plugin.refused_devices.empty();
    }
  }
}

Attempt Catalog::attempt(Entry& entry, const BackendSettings& backends, bool probe) {
  for (Entry& earlier : entries_) {
    if (&earlier == &entry) break;
    if (earlier.manifest.name == entry.manifest.name &&
        attempt_alone(earlier, backends, probe).plugin.backend) {
      return {{},
              fmt::format("shadowed by {}", earlier.manifest.path.string()),
              Attempt::Cause::choice};
    }
  }
  return attempt_alone(entry, backends, probe);
}

Attempt Catalog::attempt_alone(Entry& entry, const BackendSettings& backends, bool probe) {
  for (const BackendName& denied : backends.deny) {
    if (entry.is_called(denied.name)) {
      return {{}, fmt::format("denied by {}", denied.origin), Attempt::Cause::choice};
    }
  }
  if (!entry.damage.empty()) return {{}, entry.damage};
  if (std::string refusal = loader_.machine().refusal(entry.manifest); !refusal.empty()) {
    return {{}, std::move(refusal), Attempt::Cause::other_cpu};
  }
  const std::pair key(options_for(entry.manifest, backends), probe);
  if (const auto made = entry.attempts.find(key); made != entry.attempts.end()) {
    Attempt& earlier = made->second;
    if (std::exchange(earlier.should_retry_devices, false) && !is_outdated(entry)) {
      loader_.retry_devices(entry.manifest, earlier.plugin);
    }
    return earlier;
  }
  if (is_outdated(entry)) return {{}, std::string(restart_advice)};
  Attempt result;
  try {
    result.plugin = loader_.load(entry.manifest, key.first, probe);
  } catch (const Error& error) {
    if (is_outdated(entry)) return {{}, std::string(restart_advice)};
    result.refusal = error.what();
    if (result.refusal.starts_with(no_device)) result.cause = Attempt::Cause::no_hardware;
  }
  return entry.attempts[key] = result;
}

std::vector<fs::path> Catalog::stray_libraries() const {
  std::vector<fs::path> strays;
  for (const fs::path& folder : folders_) {
    std::error_code error;
    for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
      const fs::path& file = at->path();
      const auto names_it = [&](const Entry& entry) { return entry.manifest.library == file; };
      if (file.filename().string().starts_with("libtenon-") && file.extension() == ".so" &&
          std::ranges::none_of(entries_, names_it)) {
        strays.push_back(file);
      }
    }
  }
  return strays;
}

BackendOptions options_for(const Manifest& manifest, const BackendSettings& backends) {
  BackendOptions options;
  for (const std::string& name : {manifest.name, manifest.group}) {
    const auto found = backends.options.find(name);
    if (found == backends.options.end()) continue;
    options.insert(found->second.values.begin(), found->second.values.end());
  }
  return options;
}

std::optional<fs::path> user_plugin_folder() {
  const std::optional<fs::path> data = user_folder(UserFolder::data);
  return data ? std::optional(*data / "plugins") : std::nullopt;
}

}  // namespace tenon
