#pragma once

#include <functional>

#include "loaders/files/digest.hpp"
#include "loaders/hub/cache_file.hpp"
#include "loaders/hub/listing.hpp"

namespace tenon::hub {

/// Whether the file at `path` has the hash that the hub lists.
bool matches_hash(const std::filesystem::path& path, const RemoteFile& expected,
                  const std::function<void(uint64_t)>& on_progress);

/// A file on its way into the cache, hashed as it grows. It outlives a failed download, so that the
/// next can go on from its end.
class PartialBlob {
 public:
  /// Reads what an earlier download left, and tells `on_progress` how far it has got.
  PartialBlob(const std::filesystem::path& path, RemoteFile expected,
              const std::function<void(uint64_t)>& on_progress);

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void restart();

  /// Moves the file to `destination` if it has the right size and hash. Otherwise empties it.
  bool publish_if_intact(const std::filesystem::path& destination);

 private:
  CacheFile file_;
  RemoteFile expected_;
  uint64_t size_ = 0;
  Digest digest_;
};

}  // namespace tenon::hub
