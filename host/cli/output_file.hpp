#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "host/cli/streams.hpp"

namespace tenon::cli {

/// A file that takes its name only once it is whole. Until then, and after any failure, an older
/// file of that name is untouched. A device or a pipe is simply written to.
class OutputFile {
 public:
  explicit OutputFile(std::string name);
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path partial_;  ///< Empty if there is none to rename or remove.
  Descriptor file_;
};

}  // namespace tenon::cli
