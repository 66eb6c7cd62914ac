#pragma once

#include <stdexcept>
#include <string>

#include <fmt/core.h>

namespace tenon {

/// Whose fault a failure is. Front ends turn this into an exit code or a status.
enum class ErrorKind {
  invalid_argument,  ///< A bad flag, setting or request.
  invalid_file,      ///< A file that is damaged, or is not what it should be.
  not_found,
  unsupported,  ///< Valid input that this build cannot handle.
  out_of_memory,
  io,  ///< The disk or the network.
  backend,
  cancelled,
  internal,
};

/// The one exception that the host throws. Its text names the cause and, if there is one, the
/// remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// The exception being handled, whatever its type, as an Error. Call it only inside a `catch`.
Error current_error();

}  // namespace tenon
