#include "loaders/plugins/library.hpp"

#include <cfenv>
#include <map>
#include <mutex>
#include <string_view>

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>
#include <dlfcn.h>
#include <sys/stat.h>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

namespace dll = boost::dll;

#ifdef __APPLE__
constexpr std::string_view library_magic = "\xcf\xfa\xed\xfe";
#else
constexpr std::string_view library_magic = "\177ELF";
#endif

std::string stamp_of_file(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return "absent";
  std::error_code gone;
  return fmt::format("{} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                     std::filesystem::last_write_time(path, gone).time_since_epoch().count());
}

/// The stamps of the libraries that were loaded. For a path that it has seen, dlopen returns the
/// old code even if the file has changed. That holds for the whole process, so this table does too.
class LoadedFiles {
 public:
  static LoadedFiles& of_process() {
    static auto* const files = new LoadedFiles;  // Other threads may outlive static destructors.
    return *files;
  }

  void add(const std::filesystem::path& path, const std::string& stamp) {
    const std::scoped_lock lock(mutex_);
    stamps_.try_emplace(path, stamp);
  }

  bool has_changed(const std::filesystem::path& path) {
    const std::scoped_lock lock(mutex_);
    const auto found = stamps_.find(path);
    return found != stamps_.end() && found->second != stamp_of_file(path);
  }

 private:
  std::mutex mutex_;
  std::map<std::filesystem::path, std::string> stamps_;
};

dll::shared_library open_library(const std::filesystem::path& path) {
  // Unloading is never safe: a library may have left threads or exit handlers behind.
  const auto never_unload = static_cast<dll::load_mode::type>(RTLD_NODELETE);

  const std::string stamp = stamp_of_file(path);

  // A library that was linked with -ffast-math turns denormals off as it loads.
  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  std::error_code error;
  dll::shared_library library(
      path, dll::load_mode::rtld_now | dll::load_mode::rtld_local | never_unload, error);
  std::fesetenv(&callers_mode);

  if (error) {
    const char* cause = dlerror();
    fail(ErrorKind::backend, "{} does not load: {}", path.string(),
         cause != nullptr ? cause : error.message());
  }
  LoadedFiles::of_process().add(path, stamp);
  return library;
}

void expect_agreement(const tenon_backend* table, const Manifest& manifest) {
  const std::string file = manifest.library.string();
  if (table == nullptr || !TENON_HAS_FIELD(tenon_backend, table, version) ||
      table->name == nullptr || table->version == nullptr) {
    fail(ErrorKind::backend, "{} gives no table with a name and a version", file);
  }
  if (table->abi_major != TENON_ABI_MAJOR) {
    fail(ErrorKind::backend,
         "{} is built for backend ABI {}.{}, but its manifest says {} and this host has {}.{}; "
         "install the plugin again",
         file, table->abi_major, table->abi_minor, manifest.abi(), TENON_ABI_MAJOR,
         TENON_ABI_MINOR);
  }
  if (table->name != manifest.name || table->version != manifest.version) {
    fail(ErrorKind::backend, "{} is {} {}, but its manifest says {} {}; install the plugin again",
         file, table->name, table->version, manifest.name, manifest.version);
  }
}

}  // namespace

std::string stamp_of(const Manifest& manifest) {
  return stamp_of_file(manifest.path) + ", " + stamp_of_file(manifest.library);
}

void check_library(const Manifest& manifest) {
  if (LoadedFiles::of_process().has_changed(manifest.library)) {
    throw Error(ErrorKind::backend, std::string(restart_advice));
  }
  const std::string file = manifest.library.string();
  if (manifest.abi_major != TENON_ABI_MAJOR) {
    fail(ErrorKind::unsupported,
         "{} is built for backend ABI {}, but this host has {}.{}; it needs a build for this host",
         file, manifest.abi(), TENON_ABI_MAJOR, TENON_ABI_MINOR);
  }
  std::error_code error;
  if (!std::filesystem::exists(manifest.library, error) && !error) {
    fail(ErrorKind::not_found, "its library {} is missing; install the plugin again", file);
  }
  if (!File(manifest.library).starts_with(library_magic)) {
    fail(ErrorKind::invalid_file, "{} is not a shared library", file);
  }
}

const tenon_backend& load_library(const Manifest& manifest) {
  const dll::shared_library library = open_library(manifest.library);
  if (!library.has(TENON_BACKEND_ENTRY)) {
    fail(ErrorKind::backend, "{} is not a Tenon plugin: it lacks the symbol {}",
         manifest.library.string(), TENON_BACKEND_ENTRY);
  }
  const tenon_backend* table = library.get<const tenon_backend*()>(TENON_BACKEND_ENTRY)();
  expect_agreement(table, manifest);
  return *table;
}

}  // namespace tenon
