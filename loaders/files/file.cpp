#include "loaders/files/file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"
#include "loaders/files/wrong_content.hpp"

namespace tenon {
namespace {

[[noreturn]] void fail_io(const std::filesystem::path& path, int code) {
  fail(ErrorKind::io, "cannot read {}: {}", path.string(), std::generic_category().message(code));
}

int open_for_reading(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (number >= 0) return number;
  const int code = errno;
  if (code != ENOENT && code != ENOTDIR) fail_io(path, code);
  if (is_present(path)) {
    fail(ErrorKind::not_found, "{} is a link to a file that does not exist; download it again",
         path.string());
  }
  fail(ErrorKind::not_found, "{} does not exist", path.string());
}

}  // namespace

File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_{open_for_reading(path_)} {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) fail_io(path_, errno);
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::invalid_file, "{} is a folder, not a file", name());
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::invalid_file, "{} is not a regular file", name());
  size_ = static_cast<uint64_t>(status.st_size);

  constexpr uint64_t max_pointer_bytes = 1024;
  if (size_ < max_pointer_bytes && starts_with("version https://git-lfs.github.com/spec/")) {
    fail(ErrorKind::invalid_file,
         "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", name());
  }
}

File::~File() {
  if (mapping_ != nullptr) ::munmap(mapping_, size_);
}

void File::require(uint64_t offset, uint64_t length, std::string_view what) const {
  if (offset <= size_ && length <= size_ - offset) return;
  fail(ErrorKind::invalid_file,
       "{} is cut off: it has {} bytes, but {} needs {} from byte {} on; download it again", name(),
       size_, what, length, offset);
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  require(offset, out.size(), "a read");
  constexpr size_t max_call_bytes = size_t{1} << 30;  // Some systems refuse 2 GiB at once.
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_.get(), out.data(),
                                  std::min(out.size(), max_call_bytes), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_io(path_, errno);
    if (count == 0) fail(ErrorKind::io, "{} was cut off while it was being read", name());
    offset += static_cast<uint64_t>(count);
    out = out.subspan(static_cast<size_t>(count));
  }
}

const std::byte* File::map() const {
  const std::scoped_lock lock(mutex_);
  if (mapping_ == nullptr) {
    struct stat status{};
    if (::fstat(descriptor_.get(), &status) != 0) fail_io(path_, errno);
    if (std::cmp_less(status.st_size, size_)) {
      fail(ErrorKind::io, "{} was cut off while it was being read", name());
    }
    void* mapping = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_.get(), 0);
    if (mapping == MAP_FAILED) {
      fail(ErrorKind::io, "cannot map {}: {}", name(), std::generic_category().message(errno));
    }
    mapping_ = mapping;
  }
  return static_cast<const std::byte*>(mapping_);
}

bool File::starts_with(std::string_view prefix) const {
  if (size_ < prefix.size()) return false;
  std::string start(prefix.size(), '\0');
  read(0, std::as_writable_bytes(std::span(start)));
  return start == prefix;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::string decode_text(std::string bytes, std::string_view name) {
  const std::string_view text = bytes;
  const auto line_at = [&](size_t at) { return std::ranges::count(text.substr(0, at), '\n') + 1; };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(ErrorKind::invalid_file, "{} is in UTF-16; save it as UTF-8", name);
  }
  if (const size_t at = text.find('\0'); at != std::string_view::npos) {
    fail(ErrorKind::invalid_file,
         "{} has a NUL byte on line {}, so it is binary or in UTF-16; save it as UTF-8", name,
         line_at(at));
  }
  if (const size_t at = utf8::valid_prefix(text); at < text.size()) {
    const bool may_be_cut = at + utf8::character_size(text[at]) > text.size();
    fail(ErrorKind::invalid_file,
         "{} is {}not UTF-8: line {} has the byte {:#04x}; save it as UTF-8", name,
         may_be_cut ? "cut off, or " : "", line_at(at), static_cast<unsigned char>(text[at]));
  }
  constexpr std::string_view byte_order_mark = "\uFEFF";
  if (text.starts_with(byte_order_mark)) bytes.erase(0, byte_order_mark.size());
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const File file(path);
  if (file.size() > max_bytes) {
    fail(ErrorKind::invalid_file, "{} is too large: it has {} bytes, and the limit is {}",
         file.name(), file.size(), max_bytes);
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  refuse_failed_download(text, file.name());
  return decode_text(std::move(text), file.name());
}

}  // namespace tenon
