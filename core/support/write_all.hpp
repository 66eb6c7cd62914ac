#pragma once

#include <cerrno>
#include <string_view>
#include <system_error>

#include <poll.h>
#include <unistd.h>

namespace tenon {

/// Blocks until every byte is written, or the descriptor fails.
[[nodiscard]] inline std::error_code write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {  // The parent has made the pipe non-blocking.
      pollfd request{.fd = descriptor, .events = POLLOUT};
      poll(&request, 1, -1);
    } else if (errno != EINTR) {
      return {errno, std::generic_category()};
    }
  }
  return {};
}

}  // namespace tenon
