#include "host/cli/streams.hpp"

#include <array>
#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "core/support/descriptor.hpp"
#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"

namespace tenon::cli {
namespace {

/// Turns an endless input, such as /dev/zero, into an error.
constexpr size_t max_input_bytes = size_t{1} << 30;

std::string read_to_end(int descriptor, std::string_view name) {
  std::string text;
  while (read_some(descriptor, name, text)) {
    if (text.size() > max_input_bytes) fail(ErrorKind::unsupported, "{} is over 1 GiB long", name);
  }
  return text;
}

}  // namespace

void print(std::string_view text) {
  const std::error_code error = write_all(STDOUT_FILENO, text);
  if (error == std::errc::broken_pipe) throw OutputClosed();
  if (error) fail(ErrorKind::io, "cannot write to the standard output: {}", error.message());
}

bool read_some(int descriptor, std::string_view name, std::string& text) {
  std::array<char, 65536> buffer;
  while (true) {
    if (!wait_for_input(descriptor)) throw_if_interrupted();
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count >= 0) {
      text.append(buffer.data(), count);
      return count > 0;
    }
    if (errno != EINTR && errno != EAGAIN) fail_to("read", name);
  }
}

std::string input_name(const std::string& path) {
  return path == "-" ? "the standard input" : path;
}

std::string read_input(const std::string& path) {
  if (path == "-") return read_to_end(STDIN_FILENO, input_name(path));
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_to("read", path);
  return read_to_end(file.get(), path);
}

void fail_to(std::string_view verb, std::string_view name) {
  fail(ErrorKind::io, "cannot {} {}: {}", verb, name, std::generic_category().message(errno));
}

}  // namespace tenon::cli
