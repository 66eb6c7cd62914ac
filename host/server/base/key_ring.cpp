#include "host/server/base/key_ring.hpp"

#include <array>

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "core/support/error.hpp"

namespace tenon::server {

std::string digest_of(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
  if (SHA256(bytes, text.size(), digest.data()) == nullptr) {
    fail(ErrorKind::internal, "OpenSSL cannot compute a hash");
  }
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

KeyRing::KeyRing(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) digests_.push_back(digest_of(key));
}

std::optional<size_t> KeyRing::find(std::string_view given) const {
  const std::string digest = digest_of(given);
  for (size_t client = 0; client < digests_.size(); ++client) {
    if (CRYPTO_memcmp(digest.data(), digests_[client].data(), digest.size()) == 0) return client;
  }
  return std::nullopt;
}

std::string KeyRing::cache_scope(size_t client, std::string_view salt) const {
  return digest_of((digests_.empty() ? "" : digests_[client]) + std::string(salt));
}

}  // namespace tenon::server
