#include "loaders/files/output_file.hpp"

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support/error.hpp"

namespace tenon {

namespace fs = std::filesystem;

fs::path partial_name(const fs::path& target) {
  return target.parent_path() / fmt::format(".tenon-{:08x}.partial", std::random_device()());
}

bool is_partial_name(const fs::path& path) {
  return path.filename().string().starts_with(".tenon-") && path.extension() == ".partial";
}

OutputFile::OutputFile(std::string name) : name_(std::move(name)) {
  std::error_code ignored;  // open() tells better what is wrong.
  const fs::file_status status = fs::status(name_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_.reset(open(name_.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    target_ = fs::exists(status) ? fs::canonical(name_) : fs::path(name_);  // Keeps a link a link.
    partial_ = partial_name(target_);
    // A file that is replaced keeps its mode, and is never readable by more on the way.
    const auto mode = static_cast<mode_t>(fs::exists(status) ? status.permissions() & fs::perms::all
                                                             : fs::perms(0666));
    descriptor_.reset(open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (fs::exists(status)) fchmod(descriptor_.get(), mode);  // The umask may have narrowed it.
  }
  if (descriptor_.get() < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::spare(std::span<const fs::path> inputs) const {
  const fs::path folder = target_.parent_path();
  if (folder.filename() == "blobs" &&
      folder.parent_path().filename().string().starts_with("models--")) {
    fail(ErrorKind::invalid_argument,
         "writing {} would overwrite a downloaded file; choose another name", name_);
  }
  for (const fs::path& input : inputs) {
    if (std::error_code absent; !fs::equivalent(input, target_, absent)) continue;
    fail(ErrorKind::invalid_argument,
         "writing {} would overwrite the input {}; choose another name", name_, input.string());
  }
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void OutputFile::commit() {
  if (partial_.empty()) return;
  if (fsync(descriptor_.get()) != 0 || std::rename(partial_.c_str(), target_.c_str()) != 0)
    fail_to_write();
  partial_.clear();
}

void OutputFile::fail_to_write() const {
  fail(ErrorKind::io, "cannot write {}: {}", name_, std::generic_category().message(errno));
}

}  // namespace tenon
