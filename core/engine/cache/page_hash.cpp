#include "core/engine/cache/page_hash.hpp"

// The SHA256_ calls, unlike EVP's, use no global state. OpenSSL frees that state at exit, when the
// engine's thread may still be running.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "core/graph/retention.hpp"

namespace tenon {
namespace {

class Hasher {
 public:
  Hasher() { SHA256_Init(&context_); }

  void add(uint64_t number) { SHA256_Update(&context_, &number, sizeof number); }

  /// The length goes first, so that no field can be mistaken for a part of the next.
  template <typename Element, size_t extent>
  void add(std::span<Element, extent> field) {
    add(field.size());
    SHA256_Update(&context_, field.data(), field.size_bytes());
  }

  PageHash finish() {
    PageHash hash;
    SHA256_Final(hash.data(), &context_);
    return hash;
  }

 private:
  SHA256_CTX context_{};
};

PageHash root_hash(const CacheKey& key) {
  Hasher hasher;
  hasher.add(key.adapter);
  hasher.add(key.long_rope ? 1 : 0);
  hasher.add(std::span(key.scope));
  return hasher.finish();
}

}  // namespace

void PageHashes::use_long_rope() {
  key_.long_rope = true;
  hashes_.clear();
}

std::span<const PageHash> PageHashes::of(std::span<const TokenId> tokens) {
  const size_t count = tokens.size() / page_tokens;
  for (size_t page = hashes_.size(); page < count; ++page) {
    const PageHash parent = page == 0 ? root_hash(key_) : hashes_.back();
    Hasher hasher;
    hasher.add(std::span(parent));
    hasher.add(tokens.subspan(page * page_tokens, page_tokens));
    if (page == key_.shared_pages && !key_.end_user.empty()) hasher.add(std::span(key_.end_user));
    hashes_.push_back(hasher.finish());
  }
  return std::span(hashes_).first(count);
}

}  // namespace tenon
