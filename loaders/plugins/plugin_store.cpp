#include "loaders/plugins/plugin_store.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/support/descriptor.hpp"
#include "core/support/error.hpp"
#include "loaders/config/backend_settings.hpp"
#include "loaders/files/file.hpp"
#include "loaders/plugins/catalog.hpp"
#include "loaders/plugins/library.hpp"

// A plugin is two files, which no one rename can replace. So each installation gets a new folder,
// installed/NAME.XXXXXX, and NAME.toml is a link into it. That link is also the mark of a plugin
// that was installed here.

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view copies_folder = "installed";
constexpr auto readable_file = static_cast<fs::perms>(0644);
constexpr auto readable_folder = static_cast<fs::perms>(0755);

[[noreturn]] void throw_errno(const fs::path& path) {
  throw fs::filesystem_error("", path, std::error_code(errno, std::generic_category()));
}

class OpenFile {
 public:
  explicit OpenFile(fs::path path)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_.get() < 0) throw_errno(path_);
  }

  /// Takes an exclusive lock, which holds until the file is closed.
  void lock() const {
    while (::flock(descriptor_.get(), LOCK_EX) != 0) {
      if (errno != EINTR) throw_errno(path_);
    }
  }

  void flush() const {
    if (::fsync(descriptor_.get()) != 0) throw_errno(path_);
  }

 private:
  fs::path path_;
  Descriptor descriptor_;
};

fs::path folder_of(const PluginRegistry& registry, InstallScope scope) {
  if (scope == InstallScope::system) return registry.settings().plugins.system_dir;
  if (const auto folder = user_plugin_folder()) return *folder;
  fail(ErrorKind::not_found, "this user has no plugin folder; set HOME or XDG_DATA_HOME");
}

/// The system's plugins are for every user, whatever the installer's umask.
void make_folder(const fs::path& folder, InstallScope scope) {
  if (fs::exists(folder)) return;
  make_folder(folder.parent_path(), scope);
  if (fs::create_directory(folder) && scope == InstallScope::system) {
    fs::permissions(folder, readable_folder);
  }
}

fs::path link_of(const fs::path& folder, std::string_view name) {
  return folder / fmt::format("{}.toml", name);
}

bool was_installed(const fs::path& link) {
  return fs::is_symlink(link) &&
         fs::read_symlink(link).parent_path().parent_path() == copies_folder;
}

/// Removes every copy of a plugin but the linked one, those of interrupted installations too.
void remove_unlinked_copies(const fs::path& folder, std::string_view name) {
  const fs::path link = link_of(folder, name);
  const fs::path kept = was_installed(link) ? fs::read_symlink(link).parent_path().filename() : "";
  for (const fs::path& copy : fs::directory_iterator(folder / copies_folder)) {
    if (copy.stem() == name && copy.filename() != kept) fs::remove_all(copy);
  }
  if (fs::is_empty(folder / copies_folder)) fs::remove(folder / copies_folder);
}

void copy_file_durably(const fs::path& from, const fs::path& to) {
  fs::copy_file(from, to);
  fs::permissions(to, readable_file);
  OpenFile(to).flush();
}

/// Returns the path of the copy's manifest.
fs::path copy_plugin(const Manifest& source, const fs::path& folder) {
  std::string copy = folder / copies_folder / (source.name + ".XXXXXX");
  if (::mkdtemp(copy.data()) == nullptr) throw_errno(copy);
  fs::permissions(copy, readable_folder);
  copy_file_durably(source.library, copy / source.library.filename());
  copy_file_durably(source.path, link_of(copy, source.name));
  OpenFile(copy).flush();
  return link_of(copy, source.name);
}

void replace_all(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

/// Probes the copy, since the original may depend on files beside it that are not installed.
void probe_copy(PluginRegistry& registry, const fs::path& copy, const Manifest& source) {
  try {
    registry.open(copy.string());
  } catch (const Error& error) {
    std::string reason = error.what();
    replace_all(reason, copy, source.path);
    replace_all(reason, copy.parent_path(), source.library.parent_path());
    fail(error.kind(), "nothing was installed: {}", reason);
  }
}

void publish(const fs::path& copy, const fs::path& link) {
  const fs::path draft = copy.parent_path() / ".link";
  fs::create_symlink(copies_folder / copy.parent_path().filename() / copy.filename(), draft);
  fs::rename(draft, link);
}

[[noreturn]] void refuse_removal(const PluginRegistry& registry, std::string_view name,
                                 const fs::path& folder) {
  for (const fs::path& other : registry.folders()) {
    const fs::path link = link_of(other, name);
    if (!is_present(link)) continue;
    if (was_installed(link)) {
      const bool for_system = other == registry.settings().plugins.system_dir;
      fail(ErrorKind::not_found, "{} is not installed in {}, but in {}{}", name, folder.string(),
           other.string(), for_system ? "; remove it with --system" : "");
    }
    fail(ErrorKind::unsupported,
         "{} was not put there by `tenon plugin install`, so it is left alone; to stop using it, "
         "add it to backends.deny",
         link.string());
  }
  fail(ErrorKind::not_found, "no plugin called {} is installed in {}", name, folder.string());
}

[[noreturn]] void fail_on_folder(const fs::path& folder, InstallScope scope,
                                 const fs::filesystem_error& error) {
  const bool needs_root =
      scope == InstallScope::system && error.code() == std::errc::permission_denied;
  fail(ErrorKind::io, "cannot change the plugin folder {}: {}{}", folder.string(),
       error.code().message(), needs_root ? "; run this as root" : "");
}

}  // namespace

Manifest install_plugin(PluginRegistry& registry, const fs::path& source, InstallScope scope) {
  const Manifest manifest = find_manifest(source);
  check_library(manifest);
  const fs::path folder = folder_of(registry, scope);
  const fs::path link = link_of(folder, manifest.name);
  try {
    make_folder(folder, scope);
    const OpenFile guard(folder);
    guard.lock();
    if (is_present(link) && !was_installed(link)) {
      fail(ErrorKind::io, "{} was not put there by `tenon plugin install`; move it away first",
           link.string());
    }
    make_folder(folder / copies_folder, scope);
    try {
      const fs::path copy = copy_plugin(manifest, folder);
      probe_copy(registry, copy, manifest);
      publish(copy, link);
      guard.flush();
    } catch (...) {
      remove_unlinked_copies(folder, manifest.name);
      throw;
    }
    remove_unlinked_copies(folder, manifest.name);
    return read_manifest(link);
  } catch (const fs::filesystem_error& error) {
    fail_on_folder(folder, scope, error);
  }
}

fs::path remove_plugin(const PluginRegistry& registry, std::string_view name, InstallScope scope) {
  if (!is_plugin_name(name)) {
    fail(ErrorKind::invalid_argument, "\"{}\" is not the name of a plugin", name);
  }
  const fs::path folder = folder_of(registry, scope);
  fs::path link = link_of(folder, name);
  try {
    if (!was_installed(link)) refuse_removal(registry, name, folder);
    const OpenFile guard(folder);
    guard.lock();
    fs::remove(link);
    if (fs::exists(folder / copies_folder)) remove_unlinked_copies(folder, name);
  } catch (const fs::filesystem_error& error) {
    fail_on_folder(folder, scope, error);
  }
  return link;
}

}  // namespace tenon
