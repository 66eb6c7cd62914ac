#include "loaders/hub/resolve_model.hpp"

#include <algorithm>
#include <thread>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/files/digest.hpp"
#include "loaders/hub/cache_file.hpp"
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

  const std::vector<GgufModel> all = find_gguf_models(names, sizes_of(folder, names));
  if (all.empty() || names.contains("config.json")) return folder;
  const std::vector<GgufModel> models = main_models(all);
  if (models.empty()) {
    fail(ErrorKind::not_found, "{} holds no model, but only a drafter for one{}", folder.string(),
         drafters_note(all));
  }
  if (models.size() == 1) return folder / models.front().first;
  Paths files;
  for (const GgufModel& model : models) files.insert(model.first);
  fail(ErrorKind::invalid_argument, "{} holds several models. Name one of its files: {}{}",
       folder.string(), fmt::join(files, ", "), drafters_note(all));
}

/// A commit in the cache, and those of its files that make a model.
struct Choice {
  std::string commit;
  ModelFiles files;
};

/// One commit of a repository on its way into the cache.
class Download {
 public:
  Download(HubClient& client, const RepoCache& cache, const HubSettings& settings, const Log& log)
      : client_(client),
        cache_(cache),
        settings_(settings),
        log_(log),
        commit_(client.commit()),
        listing_(client.list(commit_)) {}

  Choice run(const RepoName& name, bool can_quantize, const EarlyCheck& check) {
    const ModelFiles files = choose_files(name, sizes_of(listing_), can_quantize);
    log_.info("downloading {} into {}", name.id(), cache_.snapshot(commit_).string());
    if (files.entry.empty() && !listing_.contains("tokenizer.json")) {
      log_.warn("{} has no tokenizer.json, so it will not be able to read or write text",
                name.id());
    }
    cache_.save_listing(commit_, listing_);
    if (!files.entry.empty() && check) check_start(name, files.entry, check);
    fetch(files.later_paths);
    if (files.entry.empty() && check) {
      fetch({files.paths.begin(), files.paths.end() - 1});  // The last leads to the weights.
      check(cache_.snapshot(commit_));
    }
    fetch(files.paths);
    if (files.has_index) fetch(listed_shards(name));

    // Files that an older commit brought, such as other quantizations, stay within reach.
    for (const auto& [path, file] : listing_) {
      if (cache_.has_blob(file)) client_.fetch(commit_, path, file, cache_);
    }
    // Last, so that a download that fails leaves the older commit in use.
    cache_.set_commit(name.wanted_revision(), commit_);
    return {commit_, files};
  }

 private:
  void check_start(const RepoName& name, const std::string& path, const EarlyCheck& check) {
    constexpr uint64_t longest_header = 32 << 20;  // The largest vocabularies take half of that.
    const RemoteFile& file = listing_.at(path);
    if (cache_.has(commit_, path, file) || cache_.has_blob(file)) return;
    if (file.size > settings_.max_http_bytes)
      return;  // The hub may refuse it, which fetch explains.
    const std::string start =
        client_.fetch_start(commit_, path, file, cache_, longest_header).string();
    try {
      check(start);
    } catch (const Error& error) {
      std::string message = error.what();
      if (const size_t at = message.find(start); at != std::string::npos)
        message.replace(at, start.size(), fmt::format("{} of {}", path, name.id()));
      fail(error.kind(), "{}", message);
    }
  }

  std::vector<std::string> listed_shards(const RepoName& name) const {
    const Paths shards = cache_.shards(commit_);
    for (const std::string& shard : shards) {
      if (listing_.contains(shard)) continue;
      fail(ErrorKind::invalid_file, "{} names '{}', which is not a file of {}", shard_index_name,
           printable(shard), name.id());
    }
    return {shards.begin(), shards.end()};
  }

  void fetch(std::vector<std::string> paths) {
    for (const std::string& path : paths) {
      // What was quantized from a damaged file is damaged too.
      if (settings_.updates && client_.discard_if_damaged(commit_, path, listing_.at(path), cache_))
        fs::remove_all(cache_.made_folder(commit_));
    }
    check_space(paths);
    // A file that the hub may refuse goes first, so that no other is downloaded in vain.
    std::ranges::partition(paths, [&](const std::string& path) {
      return listing_.at(path).size > settings_.max_http_bytes;
    });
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
  const HubSettings& settings_;
  const Log& log_;
  std::string commit_;
  Listing listing_;
};

struct Resolver {
  const RepoName& name;
  const HubSettings& settings;
  const DownloadProgress& progress;
  const Log& log;
  const HubQuantizer& quantizer;
  const EarlyCheck& check;

  RepoCache cache{settings.cache, name};
  std::string type = quantizer.name_of ? quantizer.name_of(name.quantization) : "";

  fs::path resolve() const {
    if (settings.cache.empty()) {
      fail(ErrorKind::invalid_argument, "there is no folder to keep {} in: set HF_HOME", name.id());
    }
    if (settings.updates && settings.offline) {
      fail(ErrorKind::invalid_argument, "HF_HUB_OFFLINE is set, so the hub cannot be asked for {}",
           name.id());
    }
    std::optional<Choice> choice = settings.updates ? std::nullopt : find_in_cache();
    if (choice && choice->files.entry.empty()) add_later_files(choice->commit);
    if (!choice) {
      HubClient client(name, settings, progress, log);
      choice = Download(client, cache, settings, log).run(name, !type.empty(), check);
    }
    fs::path snapshot = cache.snapshot(choice->commit);
    if (!choice->files.entry.empty()) return snapshot / choice->files.entry;
    if (name.quantization.empty()) return snapshot;
    fs::path made = quantize_once(choice->commit);
    if (const fs::path mmproj = mmproj_name_for(made); !fs::exists(mmproj)) {
      quantizer.write_mmproj(snapshot, type, mmproj);
    }
    return made;
  }

  std::optional<Choice> find_in_cache() const {
    try {
      const auto commit = cache.commit_of(name.wanted_revision());
      if (!commit) fail(ErrorKind::not_found, "it has not been downloaded");
      if (!type.empty() && fs::exists(cache.made_file(*commit, type))) return Choice{*commit};
      // Without a listing, only the hub knows whether it has that quantization itself.
      const bool can_quantize = !type.empty() && (settings.offline || cache.listing(*commit));
      return Choice{*commit, cache.whole_files(name, *commit, can_quantize)};
    } catch (const Error& gap) {
      if (settings.offline) {
        fail(ErrorKind::not_found,
             "{} cannot be served from the cache in {}: {}. Unset HF_HUB_OFFLINE to download it",
             name.id(), settings.cache.string(), gap.what());
      }
      log.debug("{} is not whole in the cache: {}", name.id(), gap.what());
      return std::nullopt;
    }
  }

  /// Fetches the files that an earlier release did not, from the cached commit. The model worked
  /// without them, so this gets one short try, and failing is no error.
  void add_later_files(const std::string& commit) const {
    const Listing listing = cache.listing(commit).value_or(Listing{});
    std::vector<std::string> missing = later_files(paths_of(listing));
    std::erase_if(missing, [&](const std::string& path) {
      return cache.has(commit, path, listing.at(path));
    });
    if (missing.empty()) return;
    const auto warn = [&](std::string_view cause) {
      log.warn(
          "{0} opens without {1}, which the cache lacks and which may change its answers ({2}). "
          "`tenon pull {0}@{3}` fetches what is missing",
          name.id(), fmt::join(missing, ", "), cause, commit);
    };
    if (settings.offline) return warn("HF_HUB_OFFLINE is set");
    HubSettings brief = settings;
    brief.attempts = 1;
    brief.stall_timeout = std::min(brief.stall_timeout, std::chrono::seconds(5));
    try {
      HubClient client(name, brief, progress, log);
      for (const std::string& path : missing) client.fetch(commit, path, listing.at(path), cache);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) throw;
      warn(error.what());
    } catch (const fs::filesystem_error& failure) {
      warn(failure.code().message());
    }
  }

  std::string sha256_of(const fs::path& file) const {
    Digest digest;
    digest.add(File(file), [&](uint64_t) {
      if (progress && !progress("", 0, 0)) fail(ErrorKind::cancelled, "hashing was cancelled");
    });
    return digest.finish();
  }

  void discard_if_damaged(const fs::path& made) const {
    const std::optional<std::string> hash = read_file(RepoCache::hash_of_made(made));
    if (!hash || !fs::exists(made) || sha256_of(made) == *hash) return;
    log.warn("{} is damaged in the cache, and is made again", made.filename().string());
    fs::remove(made);
  }

  fs::path quantize_once(const std::string& commit) const {
    fs::path file = cache.made_file(commit, type);
    if (settings.updates) discard_if_damaged(file);
    if (fs::exists(file)) return file;
    std::optional<CacheFile> lock;
    for (bool told = false; !lock.emplace(cache.locks() / (commit + ".lock")).try_lock();
         told = true) {
      if (!told) log.info("waiting for another program that is quantizing {}", name.id());
      if (progress && !progress("", 0, 0)) fail(ErrorKind::cancelled, "the wait was cancelled");
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    if (fs::exists(file)) return file;
    fs::create_directories(file.parent_path());
    for (const fs::path& left : fs::directory_iterator(file.parent_path())) {
      if (left.extension() == ".partial") fs::remove(left);  // By a program that was killed.
    }
    log.info("{} has no {} file, so one is made from its safetensors", name.id(), type);
    fs::remove(RepoCache::hash_of_made(file));
    quantizer.write(cache.snapshot(commit), type, file);
    replace_file(RepoCache::hash_of_made(file), sha256_of(file), cache.folder());
    return file;
  }
};

}  // namespace

fs::path resolve_model(std::string_view model, const HubSettings& settings,
                       const DownloadProgress& progress, const Log& log,
                       const HubQuantizer& quantizer, const EarlyCheck& check) {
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
    return Resolver{name, settings, progress, log, quantizer, check}.resolve();
  } catch (const fs::filesystem_error& failure) {
    fail_on_file("use", failure.path1(), failure.code());
  } catch (const Error& failure) {
    if (failure.kind() == ErrorKind::cancelled || !fs::is_directory(name.owner, error)) throw;
    fail(failure.kind(), "no such file or folder: {}. Taken as a repository: {}", model,
         failure.what());
  }
}

}  // namespace tenon
