#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/support/log.hpp"

namespace tenon {

struct HubSettings {
  std::filesystem::path cache;  ///< The folder that holds `models--owner--repo`.
  std::string endpoint = "https://huggingface.co";
  std::string token;             ///< Sent to `endpoint` alone. May be empty.
  std::string token_error;       ///< Why the token file is no text. It fails only a download.
  bool withholds_token = false;  ///< HF_HUB_DISABLE_IMPLICIT_TOKEN is why `token` is empty.
  bool offline = false;
  /// Asks the hub for its latest commit, even if the cache has a model, and checks the hash of each
  /// cached file that the model needs.
  bool updates = false;
  std::filesystem::path ca_bundle;  ///< Certificates to trust; empty for the system's.

  /// A transfer that delivers nothing for this long is dropped and tried again.
  std::chrono::seconds stall_timeout{30};
  /// Tries in a row that may fail without progress. The pause between them doubles each time.
  int attempts = 5;
  std::chrono::milliseconds first_retry_pause{500};
  /// The hub promises larger files only through its Xet protocol, which Tenon does not speak.
  uint64_t max_http_bytes = 50'000'000'000;

  /// Reads the variables that huggingface_hub reads: HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME,
  /// HF_ENDPOINT, HF_TOKEN (else the token file), HF_HUB_DISABLE_IMPLICIT_TOKEN,
  /// HF_HUB_OFFLINE, HF_HUB_DOWNLOAD_TIMEOUT.
  static HubSettings from_environment();
};

/// Called on the calling thread: often while a file downloads, and once with `done == total` when
/// it is whole. While no file is moving (asking the hub, or waiting for a lock or a retry) it is
/// called with an empty name, so that the caller can still cancel, which it does by returning
/// false. May be empty.
using DownloadProgress = std::function<bool(std::string_view file, uint64_t done, uint64_t total)>;

/// Makes a GGUF file from a repository's safetensors.
struct HubQuantizer {
  /// The usual spelling of a type that it makes, or else empty.
  std::function<std::string(std::string_view type)> name_of;

  /// The file must appear whole or not at all.
  using Write = std::function<void(const std::filesystem::path& folder, std::string_view type,
                                   const std::filesystem::path& file)>;
  Write write;
  Write write_mmproj;  ///< Writes nothing for a model without a vision encoder.
};

/// Gets a Hugging Face folder without its weights, or the start of a GGUF file. It may throw, to
/// spare the download of the rest.
using EarlyCheck = std::function<void(const std::filesystem::path& path)>;

/// Turns what the user typed into a GGUF file (the first shard, if split) or a Hugging Face folder.
///
/// `model` is a file, a folder, or `owner/repo[@REVISION][:QUANT]`. A repository that is whole in
/// the cache is used without touching the network; otherwise the files it needs are downloaded.
/// Do not canonicalize the result: in the cache it is a link, and its siblings are beside the link.
std::filesystem::path resolve_model(std::string_view model, const HubSettings& settings,
                                    const DownloadProgress& progress, const Log& log,
                                    const HubQuantizer& quantizer = {},
                                    const EarlyCheck& check = {});

}  // namespace tenon
