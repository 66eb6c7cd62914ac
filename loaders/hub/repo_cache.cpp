#include "loaders/hub/repo_cache.hpp"

#include "loaders/hub/files.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

namespace fs = std::filesystem;

bool has_size(const fs::path& path, uint64_t size) {
  std::error_code error;
  return fs::file_size(path, error) == size && !error;
}

}  // namespace

RepoCache::RepoCache(const Path& cache, const RepoName& name)
    : folder_(cache / ("models--" + name.owner + "--" + name.repo)),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<std::string> RepoCache::main_commit() const {
  std::string commit = trimmed(read_file(folder_ / "refs" / "main").value_or(""));
  if (!is_hash(commit, 40)) return std::nullopt;
  return commit;
}

void RepoCache::set_main_commit(const std::string& commit) const {
  replace_file(folder_ / "refs" / "main", commit, folder_);
}

std::optional<Listing> RepoCache::listing(const std::string& commit) const {
  return parse_saved_listing(read_file(folder_ / "trees" / (commit + ".json")).value_or(""));
}

void RepoCache::save_listing(const std::string& commit, const Listing& listing) const {
  replace_file(folder_ / "trees" / (commit + ".json"), format_saved_listing(listing), folder_);
}

std::set<std::string> RepoCache::snapshot_paths(const std::string& commit) const {
  const fs::path root = snapshot(commit);
  std::set<std::string> paths;
  std::error_code ignored;
  for (const auto& entry : fs::recursive_directory_iterator(root, ignored)) {
    if (entry.is_regular_file(ignored))
      paths.insert(entry.path().lexically_relative(root).string());
  }
  return paths;
}

bool RepoCache::has(const std::string& commit, const std::string& path,
                    const RemoteFile& file) const {
  return has_size(snapshot(commit) / path, file.size);
}

bool RepoCache::has_blob(const RemoteFile& file) const { return has_size(blob(file), file.size); }

void RepoCache::link(const std::string& commit, const std::string& path,
                     const RemoteFile& file) const {
  if (has(commit, path, file)) return;
  const fs::path place = snapshot(commit) / path;
  fs::create_directories(place.parent_path());
  fs::remove(place);
  std::error_code error;
  fs::create_symlink(blob(file).lexically_relative(place.parent_path()), place, error);
  if (error == std::errc::operation_not_permitted || error == std::errc::operation_not_supported) {
    fs::rename(blob(file), place);  // A file system without links, such as exFAT.
  } else if (error) {
    fail_on_file("create", place, error);
  }
}

}  // namespace tenon::hub
