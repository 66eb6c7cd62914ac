#include "core/support/sha256.hpp"

#include <new>

// The SHA256_ calls, unlike EVP's, use no global state. OpenSSL frees that state at exit, when the
// engine's thread may still be running.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

namespace tenon {
namespace {

SHA256_CTX* as_context(std::byte* storage) {
  return std::launder(reinterpret_cast<SHA256_CTX*>(storage));
}

}  // namespace

Hasher::Hasher() {
  static_assert(sizeof(SHA256_CTX) <= sizeof context_);
  SHA256_Init(new (context_.data()) SHA256_CTX);
}

void Hasher::update(std::span<const std::byte> bytes) {
  SHA256_Update(as_context(context_.data()), bytes.data(), bytes.size());
}

Sha256 Hasher::finish() {
  Sha256 hash;
  SHA256_Final(hash.data(), as_context(context_.data()));
  return hash;
}

}  // namespace tenon
