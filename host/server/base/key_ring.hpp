#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::server {

/// SHA-256, in hexadecimal.
std::string digest_of(std::string_view text);

/// The API keys. A client is known by the index of its key, which is 0 if there are none.
class KeyRing {
 public:
  explicit KeyRing(const std::vector<std::string>& keys);

  /// Digests are compared, so that the time shows neither a key's length nor a matching start.
  std::optional<size_t> find(std::string_view given) const;

  /// The name of the part of the prefix cache that a client's requests with this salt share.
  std::string cache_scope(size_t client, std::string_view salt) const;

 private:
  std::vector<std::string> digests_;
};

}  // namespace tenon::server
