#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "loaders/hub/cache_file.hpp"
#include "loaders/hub/http.hpp"
#include "loaders/hub/listing.hpp"
#include "loaders/hub/repo_cache.hpp"
#include "loaders/hub/repo_name.hpp"
#include "loaders/hub/resolve_model.hpp"

namespace tenon::hub {

class PartialBlob;

/// Talks to the hub about one repository: tries again where that may help, and otherwise explains.
/// Its arguments must outlive it.
class HubClient {
 public:
  HubClient(const RepoName& name, const HubSettings& settings, const DownloadProgress& progress,
            const Log& log);

  /// That the name's revision stands for now.
  std::string commit();
  Listing list(const std::string& commit);

  /// Makes `path` part of the commit's snapshot, downloading it unless the cache has its content.
  void fetch(const std::string& commit, const std::string& path, const RemoteFile& file,
             const RepoCache& cache);

  /// Downloads at least the first `bytes` of `path`, from which `fetch` goes on. Returns their
  /// file.
  std::filesystem::path fetch_start(const std::string& commit, const std::string& path,
                                    const RemoteFile& file, const RepoCache& cache, uint64_t bytes);

  /// Hashes what the cache holds of `path`, and removes what is damaged, so that `fetch` downloads
  /// it again. True if something was.
  bool discard_if_damaged(const std::string& commit, const std::string& path,
                          const RemoteFile& file, const RepoCache& cache);

 private:
  struct Page {
    std::string text;
    std::string next;
  };

  Page get_page(const std::string& url);
  std::unique_ptr<CacheFile> lock(const std::string& path, const RemoteFile& file,
                                  const RepoCache& cache) const;
  void download(const std::string& commit, const std::string& path, const RemoteFile& file,
                const RepoCache& cache);
  PartialBlob open_partial(const std::string& path, const RemoteFile& file,
                           const RepoCache& cache) const;

  /// Goes on until `blob` has `enough` of the file's `size` bytes.
  void receive(const std::string& commit, const std::string& path, uint64_t size, uint64_t enough,
               PartialBlob& blob);

  /// After the `failures`-th failure in a row: waits, or throws if it is no use to go on.
  void retry_or_fail(const Response& response, int failures, std::string_view subject) const;
  [[noreturn]] void explain(const Response& response, std::string_view subject) const;
  [[noreturn]] void explain_gate() const;
  std::string_view how_to_sign_in() const;

  void report(std::string_view path, uint64_t done, uint64_t total) const;
  void pause(std::chrono::milliseconds time) const;

  const RepoName& name_;
  const HubSettings& settings_;
  const DownloadProgress& progress_;
  const Log& log_;
  Http http_;
};

}  // namespace tenon::hub
