#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <sys/types.h>

#include "core/support/descriptor.hpp"

namespace tenon {

/// A program whose output is read. It shares nothing with the application but its environment: no
/// other descriptor, no signal settings, and no Ctrl-C.
class ChildProcess {
 public:
  using Clock = std::chrono::steady_clock;

  /// Descriptors for its stdin and stderr; -1 for none.
  struct Streams {
    int input;
    int errors;
  };

  /// A name without a slash is looked up in PATH. Throws std::system_error if it does not start.
  explicit ChildProcess(std::vector<std::string> arguments, Streams streams = {-1, -1});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Kills it unless it has finished, and waits for it.
  ~ChildProcess();

  /// Reads what there is, and returns how much: 0 at the end, and nothing after the deadline.
  std::optional<size_t> read(std::span<char> out, Clock::time_point deadline);

  /// Says that it is about to exit by itself.
  void mark_finished() { is_finished_ = true; }

 private:
  pid_t child_ = 0;
  Descriptor output_;
  bool is_finished_ = false;
};

}  // namespace tenon
