#include "loaders/hub/hub_client.hpp"

#include <algorithm>
#include <thread>

#include "core/support/error.hpp"
#include "loaders/hub/partial_blob.hpp"

namespace tenon::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr size_t largest_page = size_t{64} << 20;
constexpr int most_pages = 1000;
constexpr auto longest_pause = 10min;  // Twice the window of the hub's rate limits.
constexpr auto poll_interval = 100ms;

/// Ends a transfer early.
struct HasEnough : std::exception {};

std::string describe(const Response& response) {
  if (response.status == 0) return response.reason;
  return fmt::format("HTTP {}{}{}", response.status, response.reason.empty() ? "" : ": ",
                     response.reason);
}

}  // namespace

HubClient::HubClient(const RepoName& name, const HubSettings& settings,
                     const DownloadProgress& progress, const Log& log)
    : name_(name), settings_(settings), progress_(progress), log_(log), http_(settings) {}

std::string HubClient::commit() {
  std::string revision;
  for (const char c : name_.wanted_revision()) revision += c == '/' ? "%2F" : std::string(1, c);
  return parse_commit(
      get_page(fmt::format("{}api/models/{}/revision/{}", http_.root(), name_.id(), revision))
          .text);
}

Listing HubClient::list(const std::string& commit) {
  Listing listing;
  auto url =
      fmt::format("{}api/models/{}/tree/{}?recursive=true", http_.root(), name_.id(), commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == most_pages) fail(ErrorKind::io, "the list of files in {} has no end", name_.id());
    const Page page = get_page(url);
    if (!parse_tree_page(page.text, listing)) explain_gate();
    url = page.next;
  }
  return listing;
}

HubClient::Page HubClient::get_page(const std::string& url) {
  for (int failures = 1;; ++failures) {
    std::string text;
    const auto collect = [&](uint64_t, std::string_view bytes) {
      text += bytes;
      if (text.size() > largest_page) fail(ErrorKind::io, "the reply from {} has no end", url);
    };
    const Response response = http_.get({url, 0, collect, [&] { report({}, 0, 0); }});
    if (response.ok()) return {std::move(text), response.next_page};
    retry_or_fail(response, failures, name_.id());
  }
}

std::unique_ptr<CacheFile> HubClient::lock(const std::string& path, const RemoteFile& file,
                                           const RepoCache& cache) const {
  for (bool told = false;; told = true) {
    if (auto held = std::make_unique<CacheFile>(cache.lock(file)); held->try_lock()) return held;
    if (!told) log_.info("waiting for another program that is downloading {}", path);
    pause(poll_interval);
  }
}

bool HubClient::discard_if_damaged(const std::string& commit, const std::string& path,
                                   const RemoteFile& file, const RepoCache& cache) {
  // The snapshot has a link to the blob, or on some file systems the only copy.
  const fs::path place = cache.snapshot(commit) / path;
  std::vector<fs::path> copies;
  if (fs::exists(cache.blob(file))) copies.push_back(cache.blob_content(file));
  if (fs::exists(place) && (copies.empty() || !fs::equivalent(place, copies.front())))
    copies.push_back(place);
  if (copies.empty()) return false;
  if (!file.sha256.empty()) log_.info("verifying {}", path);
  std::erase_if(copies, [&](const fs::path& copy) {
    return matches_hash(copy, file, [&](uint64_t) { report({}, 0, 0); });
  });
  if (copies.empty()) return false;
  log_.warn("{} is damaged in the cache: it does not match its hash, and is replaced", path);
  const auto held = lock(path, file, cache);
  for (const fs::path& copy : copies) fs::remove(copy);
  return true;
}

void HubClient::fetch(const std::string& commit, const std::string& path, const RemoteFile& file,
                      const RepoCache& cache) {
  if (cache.has(commit, path, file)) return;
  const auto held = lock(path, file, cache);
  if (cache.has(commit, path, file)) return;
  const bool missing = !cache.has_blob(file);
  try {
    if (missing) download(commit, path, file, cache);
  } catch (const Error& error) {
    if (file.size <= settings_.max_http_bytes || error.kind() == ErrorKind::cancelled) throw;
    fail(
        error.kind(),
        "{}. The hub may serve a file of over {:g} GB only through Xet. Run `hf download {} {} "
        "--revision {}`, from huggingface_hub with hf_xet, and then this command again: they share "
        "the cache. Or choose a model that is split into shards",
        error.what(), static_cast<double>(settings_.max_http_bytes) / 1e9, name_.id(), path,
        commit);
  }
  cache.link(commit, path, file);
  if (missing) report(path, file.size, file.size);
}

fs::path HubClient::fetch_start(const std::string& commit, const std::string& path,
                                const RemoteFile& file, const RepoCache& cache, uint64_t bytes) {
  if (file.size <= bytes) {
    fetch(commit, path, file, cache);
    return cache.snapshot(commit) / path;
  }
  const auto held = lock(path, file, cache);
  if (cache.has_blob(file)) return cache.blob_content(file);  // Another program has brought it.
  PartialBlob blob = open_partial(path, file, cache);
  receive(commit, path, file.size, bytes, blob);
  return cache.partial_blob(file);
}

PartialBlob HubClient::open_partial(const std::string& path, const RemoteFile& file,
                                    const RepoCache& cache) const {
  return {cache.partial_blob(file), file,
          [&](uint64_t done) { report(path, std::min(done, file.size - 1), file.size); }};
}

void HubClient::download(const std::string& commit, const std::string& path, const RemoteFile& file,
                         const RepoCache& cache) {
  PartialBlob blob = open_partial(path, file, cache);
  // The second round starts from nothing, in case the damage was in a part from an earlier run.
  for (int round = 0; round < 2; ++round) {
    if (round > 0) log_.warn("{} does not match its hash; downloading it again", path);
    receive(commit, path, file.size, file.size, blob);
    if (blob.publish_if_intact(cache.blob_content(file))) return;
  }
  fail(ErrorKind::io,
       "{} of {} twice failed to match its hash, {}, and was discarded: the server or a proxy "
       "is sending damaged data",
       path, name_.id(), file.blob());
}

void HubClient::receive(const std::string& commit, const std::string& path, uint64_t size,
                        uint64_t enough, PartialBlob& blob) {
  const auto url =
      fmt::format("{}{}/resolve/{}/{}", http_.root(), name_.id(), commit, escape_path(path));
  const auto store = [&](uint64_t offset, std::string_view bytes) {
    if (offset < blob.size()) blob.restart();
    if (offset + bytes.size() > size) {
      blob.restart();
      fail(ErrorKind::io, "the server sent more than the {} bytes of {}", size, path);
    }
    blob.append(bytes);
    if (enough < size && blob.size() >= enough) throw HasEnough();
  };
  const auto tick = [&] { report(path, std::min(blob.size(), size - 1), size); };

  uint64_t furthest = blob.size();
  int failures = 0;
  while (blob.size() < enough) {
    Response response;
    try {
      response = http_.get({url, blob.size(), store, tick});
    } catch (const HasEnough&) {
      return;
    }
    if (blob.size() == size) return;
    if (response.ok()) response = {.reason = "the reply ended early", .transient = true};
    failures = blob.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, blob.size());
    retry_or_fail(response, failures, fmt::format("{} of {}", path, name_.id()));
  }
}

void HubClient::retry_or_fail(const Response& response, int failures,
                              std::string_view subject) const {
  if (!response.transient || failures >= settings_.attempts || response.retry_after > longest_pause)
    explain(response, subject);
  const std::chrono::milliseconds asked = response.retry_after;
  if (asked > 0s) {
    log_.warn("fetching {}: {}; {} {} s, as the hub asks", subject, describe(response),
              response.status == 429 ? "the rate limit is reached, so waiting" : "waiting",
              response.retry_after.count());
  } else {
    log_.warn("fetching {}: {}; trying again", subject, describe(response));
  }
  const auto backoff = settings_.first_retry_pause * (1 << std::clamp(failures - 1, 0, 6));
  pause(std::max(asked, backoff));
}

void HubClient::explain(const Response& response, std::string_view subject) const {
  if (response.error_code == "GatedRepo") explain_gate();
  if (response.error_code == "RevisionNotFound") {
    fail(ErrorKind::not_found, "{} has no branch, tag or commit '{}'", name_.id(),
         name_.wanted_revision());
  }
  const std::string cause = describe(response);
  const bool anonymous = settings_.token.empty();
  const std::string remedy = anonymous
                                 ? fmt::format("{} a token that may read it", how_to_sign_in())
                                 : "check that HF_TOKEN may read it";
  if (response.status == 429) {
    fail(ErrorKind::io, "cannot fetch {} ({}): the hub's rate limit is reached. Try again {}{}",
         subject, cause,
         response.retry_after > 0s ? fmt::format("in {} s", response.retry_after.count()) : "later",
         anonymous ? fmt::format(", or for a higher limit {} a token", how_to_sign_in()) : "");
  }
  if (response.status == 401 && !anonymous) {
    fail(ErrorKind::io,
         "cannot fetch {} ({}). The token in HF_TOKEN or the token file was not accepted: renew "
         "or remove it, and check the name",
         subject, cause);
  }
  // To strangers the hub says 401 of a repository that does not exist, as of a private one.
  if (response.status == 401 || response.status == 404) {
    fail(ErrorKind::not_found, "{} was not found at {} ({}). Check the name; if it is private, {}",
         subject, http_.root(), cause, remedy);
  }
  if (response.status == 403) {
    fail(ErrorKind::io, "{} refuses access to {} ({}). If it is restricted, {}", http_.root(),
         subject, cause, remedy);
  }
  fail(ErrorKind::io, "cannot fetch {} from {}: {}", subject, http_.root(), cause);
}

void HubClient::explain_gate() const {
  fail(ErrorKind::io, "{0} is gated. Ask for access at {1}{0}, and {2}", name_.id(), http_.root(),
       settings_.token.empty() ? fmt::format("{} a token of that account", how_to_sign_in())
                               : "check that HF_TOKEN is a valid token of that account");
}

std::string_view HubClient::how_to_sign_in() const {
  return settings_.withholds_token ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, and set HF_TOKEN to"
                                   : "set HF_TOKEN to";
}

void HubClient::report(std::string_view path, uint64_t done, uint64_t total) const {
  if (progress_ && !progress_(path, done, total)) {
    fail(ErrorKind::cancelled, "the download of {} was cancelled; the next will resume it",
         name_.id());
  }
}

void HubClient::pause(std::chrono::milliseconds time) const {
  for (; time > 0ms; time -= poll_interval) {
    report({}, 0, 0);
    std::this_thread::sleep_for(std::min(time, poll_interval));
  }
}

}  // namespace tenon::hub
