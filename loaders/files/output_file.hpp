#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/support/descriptor.hpp"

namespace tenon {

/// A file that takes its name only once it is whole. Until then, and after any failure, an older
/// file of that name is untouched. A device or a pipe is simply written to.
class OutputFile {
 public:
  explicit OutputFile(std::string name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Fails if committing would replace one of these, under whatever name, or a file of the hub's
  /// cache.
  void spare(std::span<const std::filesystem::path> inputs) const;

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path partial_;  ///< Empty if there is none to rename or remove.
  Descriptor descriptor_;
};

/// A hidden name beside `target`, for it to be written under.
std::filesystem::path partial_name(const std::filesystem::path& target);
bool is_partial_name(const std::filesystem::path& path);

}  // namespace tenon
