#include "host/cli/output_file.hpp"

#include <cstdio>
#include <random>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "core/support/error.hpp"

namespace tenon::cli {

namespace fs = std::filesystem;

OutputFile::OutputFile(std::string name) : name_(std::move(name)) {
  std::error_code ignored;  // open() tells better what is wrong.
  const fs::file_status status = fs::status(name_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    file_.reset(open(name_.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    target_ = fs::exists(status) ? fs::canonical(name_) : fs::path(name_);  // Keeps a link a link.
    partial_ = target_.parent_path() / fmt::format(".tenon-{:08x}.partial", std::random_device()());
    file_.reset(open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  if (file_.get() < 0) fail_to("write", name_);
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (const std::error_code error = write_all(file_.get(), bytes)) {
    fail(ErrorKind::io, "cannot write {}: {}", name_, error.message());
  }
}

void OutputFile::commit() {
  if (partial_.empty()) return;
  if (fsync(file_.get()) != 0 || std::rename(partial_.c_str(), target_.c_str()) != 0) {
    fail_to("write", name_);
  }
  partial_.clear();
}

}  // namespace tenon::cli
