#pragma once

#include <functional>
#include <memory>

#include <openssl/evp.h>

#include "loaders/hub/files.hpp"
#include "loaders/hub/listing.hpp"

namespace tenon::hub {

/// A file on its way into the cache, hashed as it grows. It outlives a failed download, so that the
/// next can go on from its end.
class PartialBlob {
 public:
  /// Reads what an earlier download left, and tells `on_progress` how far it has got.
  PartialBlob(const std::filesystem::path& path, RemoteFile expected,
              const std::function<void(uint64_t)>& on_progress);

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void restart();

  /// Moves the file to `destination` if it has the right size and hash. Otherwise empties it.
  bool publish_if_intact(const std::filesystem::path& destination);

 private:
  void start_hash();
  void hash(std::string_view bytes);
  std::string finish_hash();

  File file_;
  RemoteFile expected_;
  uint64_t size_ = 0;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest_;
};

}  // namespace tenon::hub
