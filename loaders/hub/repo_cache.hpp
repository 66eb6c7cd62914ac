#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "loaders/hub/listing.hpp"
#include "loaders/hub/repo_name.hpp"

namespace tenon::hub {

/// One repository's part of the cache, laid out as huggingface_hub lays it out:
///
///     models--OWNER--REPO/refs/main               the commit
///                        /trees/COMMIT.json       all its files, downloaded or not
///                        /blobs/HASH              only ever whole
///                        /snapshots/COMMIT/PATH   a link to a blob
///     .locks/models--OWNER--REPO/HASH.lock
class RepoCache {
 public:
  using Path = std::filesystem::path;

  RepoCache(const Path& cache, const RepoName& name);

  const Path& folder() const { return folder_; }

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  /// Older versions of huggingface_hub save none.
  std::optional<Listing> listing(const std::string& commit) const;
  void save_listing(const std::string& commit, const Listing& listing) const;

  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::set<std::string> snapshot_paths(const std::string& commit) const;
  bool has(const std::string& commit, const std::string& path, const RemoteFile& file) const;
  void link(const std::string& commit, const std::string& path, const RemoteFile& file) const;

  Path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.blob(); }
  bool has_blob(const RemoteFile& file) const;
  Path partial_blob(const RemoteFile& file) const { return blob(file) += ".incomplete"; }
  Path lock(const RemoteFile& file) const { return locks_ / (file.blob() + ".lock"); }

 private:
  Path folder_;
  Path locks_;
};

}  // namespace tenon::hub
