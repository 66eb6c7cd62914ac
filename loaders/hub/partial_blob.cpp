#include "loaders/hub/partial_blob.hpp"

#include <fmt/format.h>

#include "core/support/error.hpp"

namespace tenon::hub {
namespace {

/// A file outside LFS is known by its hash in Git.
Digest start_hash(const RemoteFile& file) {
  if (!file.sha256.empty()) return Digest();
  Digest digest(Digest::Kind::sha1);
  digest.add(fmt::format("blob {}", file.size) + '\0');
  return digest;
}

}  // namespace

bool matches_hash(const std::filesystem::path& path, const RemoteFile& expected,
                  const std::function<void(uint64_t)>& on_progress) {
  Digest digest = start_hash(expected);
  try {
    digest.add(File(path), on_progress);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_file) throw;
    return false;  // Such as a Git LFS pointer in the file's place.
  }
  return digest.finish() == expected.blob();
}

PartialBlob::PartialBlob(const std::filesystem::path& path, RemoteFile expected,
                         const std::function<void(uint64_t)>& on_progress)
    : file_(path), expected_(std::move(expected)), digest_(start_hash(expected_)) {
  if (file_.size() > expected_.size) file_.clear();
  while (size_ < file_.size()) {
    const std::string bytes = file_.read(size_, size_t{1} << 20);
    digest_.add(bytes);
    size_ += bytes.size();
    on_progress(size_);
  }
}

void PartialBlob::append(std::string_view bytes) {
  file_.write(size_, bytes);
  digest_.add(bytes);
  size_ += bytes.size();
}

void PartialBlob::restart() {
  file_.clear();
  size_ = 0;
  digest_ = start_hash(expected_);
}

bool PartialBlob::publish_if_intact(const std::filesystem::path& destination) {
  if (file_.size() != expected_.size || digest_.finish() != expected_.blob()) {
    restart();
    return false;
  }
  file_.publish_as(destination);
  return true;
}

}  // namespace tenon::hub
