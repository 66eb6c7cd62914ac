#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "loaders/files/companion_files.hpp"
#include "loaders/hub/listing.hpp"
#include "loaders/hub/model_files.hpp"
#include "loaders/hub/repo_name.hpp"

namespace tenon::hub {

FileSizes sizes_of(const Listing& listing);

/// Of `paths` under `folder`. A file that cannot be read has size 0.
FileSizes sizes_of(const std::filesystem::path& folder, const std::set<std::string>& paths);

/// One repository's part of the cache, laid out as huggingface_hub lays it out:
///
///     models--OWNER--REPO/refs/REVISION           the commit
///                        /trees/COMMIT.json       all its files, downloaded or not
///                        /blobs/HASH              only ever whole
///                        /snapshots/COMMIT/PATH   a link to a blob
///                        /tenon-1/COMMIT/FILE     what Tenon has quantized from it
///     .locks/models--OWNER--REPO/HASH.lock
class RepoCache {
 public:
  using Path = std::filesystem::path;

  RepoCache(const Path& cache, const RepoName& name);

  const Path& folder() const { return folder_; }
  const Path& locks() const { return locks_; }

  Path references() const { return folder_ / "refs"; }
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  /// The files of a model, all of them in the snapshot. Otherwise it throws, saying what is
  /// missing.
  ModelFiles whole_files(const RepoName& name, const std::string& commit,
                         bool can_quantize = false) const;
  std::set<std::string> shards(const std::string& commit) const;

  /// For the files that were quantized here.
  Path made_folder(const std::string& commit) const { return folder_ / quantized_folder / commit; }
  Path made_file(const std::string& commit, std::string_view type) const;
  static std::string type_of_made(const Path& file) { return file.stem().string(); }
  static Path hash_of_made(Path file) { return file += ".sha256"; }

  /// Older versions of huggingface_hub save none.
  std::optional<Listing> listing(const std::string& commit) const;
  void save_listing(const std::string& commit, const Listing& listing) const;

  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::set<std::string> snapshot_paths(const std::string& commit) const;
  /// Of all the files that the listing has, or without one of those in the snapshot.
  FileSizes file_sizes(const std::string& commit) const;
  bool has(const std::string& commit, const std::string& path, const RemoteFile& file) const;
  void link(const std::string& commit, const std::string& path, const RemoteFile& file) const;

  Path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.blob(); }
  /// Where the blob's bytes lie, which may be in the store that repositories share.
  Path blob_content(const RemoteFile& file) const;
  bool has_blob(const RemoteFile& file) const;
  Path partial_blob(const RemoteFile& file) const { return blob(file) += ".incomplete"; }
  Path lock(const RemoteFile& file) const { return locks_ / (file.blob() + ".lock"); }

 private:
  Path folder_;
  Path locks_;
};

}  // namespace tenon::hub
