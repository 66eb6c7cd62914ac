#include "loaders/hub/repo_cache.hpp"

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/hub/cache_file.hpp"
#include "loaders/hub/shared_blobs.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

namespace fs = std::filesystem;

bool has_size(const fs::path& path, uint64_t size) {
  std::error_code error;
  return fs::file_size(path, error) == size && !error;
}

}  // namespace

FileSizes sizes_of(const Listing& listing) {
  FileSizes sizes;
  for (const auto& [path, file] : listing) sizes[path] = file.size;
  return sizes;
}

FileSizes sizes_of(const fs::path& folder, const std::set<std::string>& paths) {
  FileSizes sizes;
  for (const std::string& path : paths) {
    std::error_code error;
    const uint64_t size = fs::file_size(folder / path, error);
    sizes[path] = error ? 0 : size;
  }
  return sizes;
}

RepoCache::RepoCache(const Path& cache, const RepoName& name)
    : folder_(cache / ("models--" + name.owner + "--" + name.repo)),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  if (is_hash(revision, 40)) return revision;
  std::string commit(trim(read_file(references() / revision).value_or("")));
  if (!is_hash(commit, 40)) return std::nullopt;
  return commit;
}

void RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit) replace_file(references() / revision, commit, folder_);
}

ModelFiles RepoCache::whole_files(const RepoName& name, const std::string& commit,
                                  bool can_quantize) const {
  const std::optional<Listing> all = listing(commit);
  const std::set<std::string> present = snapshot_paths(commit);
  const auto require = [&](const std::string& path) {
    const bool listed = all && all->contains(path);
    if (listed ? !has(commit, path, all->at(path)) : !present.contains(path)) {
      fail(ErrorKind::not_found, "{} is missing or cut short", printable(path));
    }
  };

  ModelFiles files =
      choose_files(name, all ? sizes_of(*all) : sizes_of(snapshot(commit), present), can_quantize);
  std::ranges::for_each(files.paths, require);
  if (files.has_index) std::ranges::for_each(shards(commit), require);
  // With no listing to say what is missing, ask for the two files that nearly every model has.
  if (!all && files.entry.empty()) {
    require("tokenizer.json");
    require("tokenizer_config.json");
  }
  return files;
}

std::set<std::string> RepoCache::shards(const std::string& commit) const {
  return parse_shard_names(read_file(snapshot(commit) / shard_index_name).value_or(""));
}

fs::path RepoCache::made_file(const std::string& commit, std::string_view type) const {
  std::string name = upper_case(type);
  std::ranges::replace(name, '/', '_');
  return made_folder(commit) / (name + ".gguf");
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

FileSizes RepoCache::file_sizes(const std::string& commit) const {
  const std::optional<Listing> all = listing(commit);
  return all ? sizes_of(*all) : sizes_of(snapshot(commit), snapshot_paths(commit));
}

bool RepoCache::has(const std::string& commit, const std::string& path,
                    const RemoteFile& file) const {
  return has_size(snapshot(commit) / path, file.size);
}

fs::path RepoCache::blob_content(const RemoteFile& file) const {
  return shared_blob_of(blob(file)).value_or(blob(file));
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
