#include "loaders/hub/cache_contents.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/hub/cache_file.hpp"
#include "loaders/hub/model_files.hpp"
#include "loaders/hub/repo_cache.hpp"
#include "loaders/hub/shared_blobs.hpp"

namespace tenon::hub {
namespace {

namespace fs = std::filesystem;
using Paths = std::set<std::string>;

constexpr std::string_view repo_folder_prefix = "models--";

/// Sorted. None if it is no folder.
std::set<fs::path> children_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

/// The files and links under a path, or the path itself.
std::vector<fs::path> leaves_of(const fs::path& path) {
  if (!fs::is_directory(fs::symlink_status(path)))
    return fs::exists(fs::symlink_status(path)) ? std::vector{path} : std::vector<fs::path>();
  std::vector<fs::path> leaves;
  for (const fs::path& child : children_of(path))
    std::ranges::move(leaves_of(child), std::back_inserter(leaves));
  return leaves;
}

uint64_t size_of(const fs::path& file) {
  std::error_code absent;
  const uint64_t size = fs::file_size(file, absent);
  return absent ? 0 : size;
}

uint64_t space_taken(const fs::path& path) {
  uint64_t bytes = 0;
  for (const fs::path& leaf : leaves_of(path)) bytes += fs::is_symlink(leaf) ? 0 : size_of(leaf);
  return bytes;
}

/// The files of the cache's shared store that links under `paths` lead to, each with those links.
std::map<fs::path, std::set<fs::path>> shared_blobs_under(const std::vector<fs::path>& paths) {
  std::map<fs::path, std::set<fs::path>> links;
  for (const fs::path& path : paths) {
    for (const fs::path& leaf : leaves_of(path)) {
      if (leaf.parent_path().filename() != "blobs") continue;
      if (const auto shared = shared_blob_of(leaf)) links[*shared].insert(leaf);
    }
  }
  return links;
}

uint64_t repository_bytes(const fs::path& folder) {
  uint64_t bytes = space_taken(folder / "");
  for (const auto& entry : shared_blobs_under({folder / "blobs"})) bytes += size_of(entry.first);
  return bytes;
}

std::set<fs::path> shared_orphans_of(const std::vector<fs::path>& doomed) {
  std::set<fs::path> orphans;
  for (const auto& [shared, links] : shared_blobs_under(doomed)) {
    if (!is_linked(shared, links)) orphans.insert(shared);
  }
  return orphans;
}

/// The branches and tags that name a commit.
std::vector<fs::path> references_to(const RepoCache& cache, const std::string& commit) {
  std::vector<fs::path> references = leaves_of(cache.references());
  std::erase_if(references,
                [&](const fs::path& path) { return trim(read_file(path).value_or("")) != commit; });
  return references;
}

std::string revision_suffix(const RepoCache& cache, const std::string& commit) {
  if (cache.commit_of(default_revision) == commit) return "";
  const std::vector<fs::path> references = references_to(cache, commit);
  return '@' + (references.empty()
                    ? commit
                    : references.front().lexically_relative(cache.references()).string());
}

void list_commit(RepoName name, const RepoCache& cache, const std::string& commit,
                 std::vector<CachedRepo::Model>& models) {
  const std::string prefix = name.id() + revision_suffix(cache, commit);
  const Paths present = cache.snapshot_paths(commit);
  const auto add = [&](const std::string& quantization, const auto& belongs) {
    name.quantization = quantization;
    CachedRepo::Model model{quantization.empty() ? prefix : prefix + ':' + quantization};
    for (const std::string& path : present)
      model.bytes += belongs(path) ? size_of(cache.snapshot(commit) / path) : 0;
    try {
      model.is_whole = !cache.whole_files(name, commit).paths.empty();
    } catch (const Error&) {
      model.is_whole = false;
    }
    models.push_back(std::move(model));
  };
  if (present.contains("config.json"))
    add("", [](const std::string& path) { return !path.ends_with(".gguf"); });
  const std::vector<GgufModel> files = find_gguf_models(present, cache.file_sizes(commit));
  for (const GgufModel& file : files) {
    const std::string mmproj = choose_mmproj(file.first, present, true);
    add(shortest_name(file, files),
        [&](const std::string& path) { return is_shard_of(file, path) || path == mmproj; });
  }
  for (const fs::path& made : children_of(cache.made_folder(commit))) {
    if (find_gguf_models({made.filename()}).empty()) continue;
    models.push_back({prefix + ':' + RepoCache::type_of_made(made),
                      size_of(made) + size_of(mmproj_name_for(made)), true});
  }
}

/// The links, and the files that Tenon made, which a name selects in one commit.
std::vector<fs::path> selected_paths(const RepoName& name, const RepoCache& cache,
                                     const std::string& commit) {
  if (name.quantization.empty()) {
    std::vector<fs::path> paths = references_to(cache, commit);
    if (name.revision != commit && paths.size() > 1) return {cache.references() / name.revision};
    paths.insert(paths.end(), {cache.snapshot(commit), cache.made_folder(commit)});
    return paths;
  }
  const fs::path made = cache.made_file(commit, name.quantization);
  std::vector<fs::path> paths{made, RepoCache::hash_of_made(made), mmproj_name_for(made)};
  const Listing listing = cache.listing(commit).value_or(Listing{});
  Paths begun = cache.snapshot_paths(commit);
  for (const auto& [path, file] : listing) {
    if (fs::exists(cache.partial_blob(file))) begun.insert(path);
  }
  const std::vector<GgufModel> all = find_gguf_models(begun, cache.file_sizes(commit));
  const std::vector<GgufModel> models = matching(all, name.quantization);
  if (models.size() > 1) {
    fail(ErrorKind::invalid_argument, "{0} has more than one {1} model; name one, as in {0}:{2}",
         name.id(), name.quantization, models.front().first);
  }
  // The quantizations share their mmproj file, which goes with the last.
  const std::vector<std::string> shared = mmproj_files(all.size() == 1 ? begun : Paths());
  for (const std::string& path : begun) {
    if (models.empty() ||
        !(is_shard_of(models.front(), path) || std::ranges::count(shared, path) > 0))
      continue;
    paths.push_back(cache.snapshot(commit) / path);
    if (listing.contains(path)) paths.push_back(cache.partial_blob(listing.at(path)));
  }
  return paths;
}

/// The blobs that only links under `doomed` lead to.
std::vector<fs::path> orphans_of(const RepoCache& cache, const std::vector<fs::path>& doomed) {
  std::set<fs::path> links;
  for (const fs::path& path : doomed)
    std::ranges::move(leaves_of(path), std::inserter(links, links.end()));
  std::map<fs::path, bool> is_needed;
  for (const fs::path& link : leaves_of(cache.folder() / "snapshots")) {
    if (fs::is_symlink(link))
      is_needed[cache.folder() / "blobs" / fs::read_symlink(link).filename()] |=
          !links.contains(link);
  }
  std::vector<fs::path> orphans;
  for (const auto& [blob, stays] : is_needed) {
    if (!stays) orphans.push_back(blob);
  }
  return orphans;
}

}  // namespace

std::vector<CachedRepo> list_cache(const fs::path& cache) {
  std::vector<CachedRepo> repos;
  for (const fs::path& folder : children_of(cache)) {
    const std::string text = folder.filename().string();
    const size_t gap = text.find("--", repo_folder_prefix.size());
    if (!text.starts_with(repo_folder_prefix)) continue;
    // The oldest repositories have no owner. Tenon does not load them, but they take room.
    if (gap == std::string::npos)
      repos.push_back({text.substr(repo_folder_prefix.size()), repository_bytes(folder)});
    if (gap == std::string::npos) continue;
    const RepoName name{text.substr(repo_folder_prefix.size(), gap - repo_folder_prefix.size()),
                        text.substr(gap + 2)};
    CachedRepo& repo = repos.emplace_back(CachedRepo{name.id(), repository_bytes(folder)});
    for (const fs::path& blob : children_of(folder / "blobs"))
      repo.partial_bytes += blob.extension() == ".incomplete" ? size_of(blob) : 0;
    for (const fs::path& snapshot : children_of(folder / "snapshots"))
      list_commit(name, RepoCache(cache, name), snapshot.filename(), repo.models);
  }
  return repos;
}

Removal::Removal(const fs::path& cache, std::string_view model) {
  const std::string ownerless = fmt::format("{}{}", repo_folder_prefix, model);
  if (model.find('/') == std::string_view::npos && model.find("--") == std::string_view::npos &&
      fs::is_directory(fs::symlink_status(cache / ownerless))) {
    locks_ = cache / ".locks" / ownerless;
    paths_ = {cache / ownerless};
    shared_blobs_ = shared_orphans_of(paths_);
    return;
  }
  const RepoName name = RepoName::parse(model);
  const RepoCache repo(cache, name);
  locks_ = repo.locks();
  if (name.revision.empty() && name.quantization.empty()) {
    if (fs::is_symlink(repo.folder())) {
      fail(ErrorKind::unsupported, "{} is a link to {}; remove both yourself",
           repo.folder().string(), fs::read_symlink(repo.folder()).string());
    }
    paths_ = {repo.folder()};
  } else {
    for (const fs::path& snapshot : children_of(repo.folder() / "snapshots")) {
      if (!name.revision.empty() && repo.commit_of(name.revision) != snapshot.filename()) continue;
      std::ranges::move(selected_paths(name, repo, snapshot.filename()),
                        std::back_inserter(paths_));
    }
    std::ranges::move(orphans_of(repo, paths_), std::back_inserter(paths_));
  }
  std::erase_if(paths_, [](const fs::path& path) { return !fs::exists(fs::symlink_status(path)); });
  if (paths_.empty())
    fail(ErrorKind::not_found, "{} is not in the cache {}; `tenon list` shows what is", model,
         cache.string());
  shared_blobs_ = shared_orphans_of(paths_);
}

std::set<std::string> Removal::weight_files() const {
  std::set<std::string> names;
  for (const fs::path& path : paths_) {
    for (const fs::path& leaf : leaves_of(path)) {
      if (leaf.extension() == ".gguf" || leaf.extension() == ".safetensors")
        names.insert(leaf.filename());
    }
  }
  return names;
}

uint64_t Removal::bytes() const {
  uint64_t bytes = 0;
  for (const fs::path& path : paths_) bytes += space_taken(path);
  for (const fs::path& shared : shared_blobs_) bytes += size_of(shared);
  return bytes;
}

void Removal::carry_out() const {
  for (const fs::path& lock : children_of(locks_)) {
    if (!CacheFile(lock).try_lock())
      fail(ErrorKind::io,
           "another program is writing to this repository; try again when it has finished");
  }
  for (const fs::path& path : paths_) {
    std::error_code error;
    fs::remove_all(path, error);
    if (error) fail(ErrorKind::io, "cannot remove {}: {}", path.string(), error.message());
  }
  try {
    std::ranges::for_each(shared_blobs_, collect_shared_blob);
  } catch (const fs::filesystem_error& failure) {
    fail_on_file("remove", failure.path1(), failure.code());
  }
}

}  // namespace tenon::hub
