#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/log.hpp"
#include "loaders/model/stored_model.hpp"

namespace tenon {

/// A model or an adapter, where it is now.
struct PinSubject {
  std::string kind;  ///< "model", "adapter" or "mmproj".
  std::string name;  ///< For people.
  std::filesystem::path path;
};

/// Makes and checks manifests of hashes. A file is hashed once for as long as it does not change.
/// Any thread may use it.
class Pinner {
 public:
  /// It cancels by returning false.
  using Progress = std::function<bool(std::string_view file, uint64_t done, uint64_t total)>;

  /// As JSON.
  std::string make_manifest(std::span<const PinSubject> subjects, const Progress& progress);

  /// Fails, naming the first difference, unless one of the manifests pins just these bytes. It may
  /// lack optional weights, and settings files that its release did not read: a warning names
  /// those, once. Returns the optional weights that it does pin. No others may be loaded.
  StoredFiles verify(const PinSubject& subject, std::span<const std::filesystem::path> manifests,
                     const Progress& progress, const Log& log);

  /// The name of each part that a manifest pins.
  static std::vector<std::string> names_in(const std::filesystem::path& manifest);

 private:
  /// A file's device and inode, and the times of its last change and write.
  using Identity = std::array<int64_t, 4>;

  struct Part;
  struct Comparison;

  Part describe(const PinSubject& subject, const StoredFiles& left_out, const Progress& progress);
  Comparison compare(const PinSubject& subject, const Part& pinned, const Progress& progress);
  void warn_once(const Log& log, const std::string& message);
  std::string hash(const std::filesystem::path& path, const Progress& progress);

  std::mutex mutex_;
  std::map<Identity, std::string> hashes_;
  std::set<std::string> warnings_;
};

}  // namespace tenon
