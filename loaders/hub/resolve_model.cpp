#include "loaders/hub/resolve_model.hpp"

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/hub/files.hpp"
#include "loaders/hub/hub_client.hpp"
#include "loaders/hub/model_files.hpp"
#include "loaders/hub/repo_cache.hpp"
#include "loaders/hub/text.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using namespace hub;
using Paths = std::set<std::string>;

fs::path resolve_folder(const fs::path& folder) {
  std::error_code error;
  Paths names;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    names.insert(entry.path().filename().string());
  }
  if (error) fail(ErrorKind::io, "cannot read {}: {}", folder.string(), error.message());

  const std::vector<GgufModel> models = find_gguf_models(names);
  if (models.empty() || names.contains("config.json")) return folder;
  if (models.size() == 1) return folder / models.front().first;
  Paths files;
  for (const GgufModel& model : models) files.insert(model.first);
  fail(ErrorKind::invalid_argument, "{} holds several models. Name one of its files: {}",
       folder.string(), fmt::join(files, ", "));
}

Paths paths_of(const Listing& listing) {
  Paths paths;
  for (const auto& entry : listing) paths.insert(entry.first);
  return paths;
}

Paths shards_in(const fs::path& snapshot) {
  return parse_shard_names(read_file(snapshot / shard_index_name).value_or(""));
}

fs::path entry_of(const fs::path& snapshot, const ModelFiles& files) {
  return files.entry.empty() ? snapshot : snapshot / files.entry;
}

/// Throws, saying what is missing, unless the cache holds the whole model.
fs::path find_in_cache(const RepoName& name, const RepoCache& cache) {
  const auto commit = cache.main_commit();
  if (!commit) fail(ErrorKind::not_found, "it has not been downloaded");
  const auto listing = cache.listing(*commit);
  const Paths present = cache.snapshot_paths(*commit);
  const auto require = [&](const std::string& path) {
    const bool listed = listing && listing->contains(path);
    if (listed ? !cache.has(*commit, path, listing->at(path)) : !present.contains(path)) {
      fail(ErrorKind::not_found, "{} is missing or cut short", printable(path));
    }
  };

  const ModelFiles files = choose_files(name, listing ? paths_of(*listing) : present);
  std::ranges::for_each(files.paths, require);
  if (files.has_index) std::ranges::for_each(shards_in(cache.snapshot(*commit)), require);
  // With no listing to say what is missing, ask for the two files that nearly every model has.
  if (!listing && files.entry.empty()) {
    require("tokenizer.json");
    require("tokenizer_config.json");
  }
  return entry_of(cache.snapshot(*commit), files);
}

/// One commit of a repository on its way into the cache.
class Download {
 public:
  Download(HubClient& client, const RepoCache& cache, const Log& log)
      : client_(client),
        cache_(cache),
        log_(log),
        commit_(client.main_commit()),
        listing_(client.list(commit_)) {}

  fs::path run(const RepoName& name) {
    const ModelFiles files = choose_files(name, paths_of(listing_));
    log_.info("downloading {} into {}", name.id(), cache_.snapshot(commit_).string());
    if (files.entry.empty() && !listing_.contains("tokenizer.json")) {
      log_.warn("{} has no tokenizer.json, so it will not be able to read or write text",
                name.id());
    }
    cache_.save_listing(commit_, listing_);
    fetch(files.paths);
    if (files.has_index) fetch(listed_shards(name));

    // Files that an older commit brought, such as other quantizations, stay within reach.
    for (const auto& [path, file] : listing_) {
      if (cache_.has_blob(file)) client_.fetch(commit_, path, file, cache_);
    }
    // Last, so that a download that fails leaves the older commit in use.
    cache_.set_main_commit(commit_);
    return entry_of(cache_.snapshot(commit_), files);
  }

 private:
  std::vector<std::string> listed_shards(const RepoName& name) const {
    const Paths shards = shards_in(cache_.snapshot(commit_));
    for (const std::string& shard : shards) {
      if (listing_.contains(shard)) continue;
      fail(ErrorKind::invalid_file, "{} names '{}', which is not a file of {}", shard_index_name,
           printable(shard), name.id());
    }
    return {shards.begin(), shards.end()};
  }

  void fetch(const std::vector<std::string>& paths) {
    check_space(paths);
    for (const std::string& path : paths) client_.fetch(commit_, path, listing_.at(path), cache_);
  }

  void check_space(const std::vector<std::string>& paths) const {
    double needed = 0;
    for (const std::string& path : paths) {
      const RemoteFile& file = listing_.at(path);
      if (cache_.has(commit_, path, file) || cache_.has_blob(file)) continue;
      std::error_code absent;
      const uint64_t begun = fs::file_size(cache_.partial_blob(file), absent);
      needed += static_cast<double>(file.size - (absent ? 0 : std::min(begun, file.size)));
    }
    std::error_code unknown;
    const fs::space_info space = fs::space(cache_.folder(), unknown);
    const auto available = static_cast<double>(space.available);
    if (unknown || space.capacity == 0 || needed <= available) return;
    fail(ErrorKind::io,
         "the download needs {:.0f} MB, but the disk of {} has {:.0f} MB free. Free some space or "
         "set HF_HOME to another folder",
         needed / 1e6, cache_.folder().string(), available / 1e6);
  }

  HubClient& client_;
  const RepoCache& cache_;
  const Log& log_;
  std::string commit_;
  Listing listing_;
};

fs::path resolve_repo(const RepoName& name, const HubSettings& settings,
                      const DownloadProgress& progress, const Log& log) {
  if (settings.cache.empty()) {
    fail(ErrorKind::invalid_argument, "there is no folder to keep {} in: set HF_HOME", name.id());
  }
  const RepoCache cache(settings.cache, name);
  try {
    return find_in_cache(name, cache);
  } catch (const Error& gap) {
    if (settings.offline) {
      fail(ErrorKind::not_found,
           "{} cannot be served from the cache in {}: {}. Unset HF_HUB_OFFLINE to download it",
           name.id(), settings.cache.string(), gap.what());
    }
    log.debug("{} is not whole in the cache: {}", name.id(), gap.what());
  }
  HubClient client(name, settings, progress, log);
  return Download(client, cache, log).run(name);
}

}  // namespace

fs::path resolve_model(std::string_view model, const HubSettings& settings,
                       const DownloadProgress& progress, const Log& log) {
  fs::path path(model);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return resolve_folder(path);
  if (fs::exists(status)) return path;
  if (error == std::errc::permission_denied && path.is_absolute()) {
    fail(ErrorKind::io, "cannot read {}: {}", model, error.message());
  }

  const RepoName name = RepoName::parse(model);
  try {
    return resolve_repo(name, settings, progress, log);
  } catch (const fs::filesystem_error& failure) {
    fail_on_file("use", failure.path1(), failure.code());
  } catch (const Error& failure) {
    if (failure.kind() == ErrorKind::cancelled || !fs::is_directory(name.owner, error)) throw;
    fail(failure.kind(), "no such file or folder: {}. Taken as a repository: {}", model,
         failure.what());
  }
}

}  // namespace tenon
