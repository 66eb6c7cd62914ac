#include "loaders/hub/partial_blob.hpp"

#include <array>

#include "core/support/error.hpp"

namespace tenon::hub {
namespace {

void check_openssl(bool succeeded) {
  if (!succeeded) fail(ErrorKind::internal, "OpenSSL cannot compute the hash of a download");
}

}  // namespace

PartialBlob::PartialBlob(const std::filesystem::path& path, RemoteFile expected,
                         const std::function<void(uint64_t)>& on_progress)
    : file_(path), expected_(std::move(expected)), digest_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check_openssl(digest_ != nullptr);
  start_hash();
  if (file_.size() > expected_.size) file_.clear();
  while (size_ < file_.size()) {
    const std::string bytes = file_.read(size_, size_t{1} << 20);
    hash(bytes);
    size_ += bytes.size();
    on_progress(size_);
  }
}

void PartialBlob::append(std::string_view bytes) {
  file_.write(size_, bytes);
  hash(bytes);
  size_ += bytes.size();
}

void PartialBlob::restart() {
  file_.clear();
  size_ = 0;
  start_hash();
}

bool PartialBlob::publish_if_intact(const std::filesystem::path& destination) {
  if (file_.size() != expected_.size || finish_hash() != expected_.blob()) {
    restart();
    return false;
  }
  file_.publish_as(destination);
  return true;
}

void PartialBlob::start_hash() {
  const bool in_git = expected_.sha256.empty();
  check_openssl(EVP_DigestInit_ex(digest_.get(), in_git ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
  if (in_git) hash(fmt::format("blob {}", expected_.size) + '\0');
}

void PartialBlob::hash(std::string_view bytes) {
  check_openssl(EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size()) == 1);
}

std::string PartialBlob::finish_hash() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned length = 0;
  check_openssl(EVP_DigestFinal_ex(digest_.get(), bytes.data(), &length) == 1);
  std::string text;
  for (unsigned i = 0; i < length; ++i) text += fmt::format("{:02x}", bytes[i]);
  return text;
}

}  // namespace tenon::hub
