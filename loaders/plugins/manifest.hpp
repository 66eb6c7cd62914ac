#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tenon {

enum class Phase : uint8_t { prefill, decode };

/// An option of a plugin whose values differ only in speed.
struct Tunable {
  std::string option;
  std::vector<std::string> values;  ///< The first is the default.
  Phase phase;                      ///< The one that it speeds up.
};

/// The TOML file beside a plugin's library, which says what it needs without running its code.
struct Manifest {
  std::filesystem::path path;
  std::string name;
  std::string group;
  std::string version;
  uint32_t abi_major = 0;
  uint32_t abi_minor = 0;
  std::filesystem::path library;  ///< Beside the manifest, or beside the file that it links to.
  std::string architecture;
  std::vector<std::string> cpu_features;
  int32_t priority = 0;
  std::string evidence;  ///< "compiled", "emulated" or "device".

  /// If there are any, the build also has the bits of its group's others that have any.
  std::vector<Tunable> tunables;

  /// "1.0"
  std::string abi() const;
};

/// Fails if the file is no manifest, or one of a later format. Keys that it does not know are left
/// for later hosts.
Manifest read_manifest(const std::filesystem::path& path);

/// The files in a folder that may be manifests, by name.
std::vector<std::filesystem::path> manifest_files(const std::filesystem::path& folder);

/// The manifest that `path` stands for: itself, the one beside a library that names it, or the only
/// one in a folder.
Manifest find_manifest(const std::filesystem::path& path);

}  // namespace tenon
