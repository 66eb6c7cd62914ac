#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "core/support/descriptor.hpp"

namespace tenon {

/// A regular file, open for reading from any number of threads.
class File {
 public:
  /// Fails for a missing file, a broken link, a folder, a device or pipe, and a Git LFS pointer,
  /// each with its own message.
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  std::string name() const { return path_.string(); }  ///< The whole path, for messages.
  uint64_t size() const { return size_; }

  /// Reports the file as cut off unless it holds `length` bytes at `offset`, whose sum may
  /// overflow. `what` names them: "tensor x".
  void require(uint64_t offset, uint64_t length, std::string_view what) const;

  /// Fills all of `out`, or fails.
  void read(uint64_t offset, std::span<std::byte> out) const;

  /// The whole file in memory, for as long as this object lives. Prefer read(): under a mapping, a
  /// file that shrinks or a disk that fails gives a signal, not an error.
  const std::byte* map() const;

  bool starts_with(std::string_view prefix) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
  mutable std::mutex mutex_;
  mutable void* mapping_ = nullptr;
};

/// Whether anything has that name. A broken link counts, so that an optional file that was meant to
/// be there is reported when opened, and not passed over.
bool is_present(const std::filesystem::path& path);

/// False on any error, which opening the path then reports.
bool is_folder(const std::filesystem::path& path);

/// The one rule for text files: UTF-8, with its byte order mark dropped. Anything else fails with
/// the cause, calling the text `name`.
std::string decode_text(std::string bytes, std::string_view name);

/// A whole file, through decode_text(). Fails if it is longer than `max_bytes`.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

}  // namespace tenon
