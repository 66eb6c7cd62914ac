#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>

#include <fmt/core.h>

namespace tenon::server {

/// Why a request failed, in no dialect's words yet.
struct ApiError : std::exception {
  ApiError(int http_status, std::string short_code, std::string text, std::string field = {})
      : status(http_status),
        code(std::move(short_code)),
        message(std::move(text)),
        param(std::move(field)) {}

  const char* what() const noexcept override { return message.c_str(); }
  const std::string& for_log() const { return cause.empty() ? message : cause; }

  int status;
  std::string code;
  std::string message;  ///< It may quote the request, unless the status is 500 or above.
  std::string param;    ///< The field at fault, or empty.
  std::string cause;    ///< For the log alone, if set: the message with the server's paths in it.

  uint32_t retry_after = 1;  ///< Seconds, for a 429.
  bool is_final = false;     ///< A retry would fail too, though its status would invite one.

  struct Overflow {
    size_t tokens;
    size_t context;
  };
  std::optional<Overflow> overflow;  ///< Of a prompt that is too long, for dialects that reword it.
};

/// An error in a dialect's words.
struct Refusal {
  int status;
  std::string body;
};

/// Throws a 400 that blames a field.
template <class... Args>
[[noreturn]] void reject(std::string param, fmt::format_string<Args...> format, Args&&... args) {
  throw ApiError(400, "invalid_value", fmt::vformat(format, fmt::make_format_args(args...)),
                 std::move(param));
}

/// Whatever was thrown, without the server's paths. It is the client's fault only if libtenon says
/// so. A lack of memory is a 429.
ApiError to_api_error(const std::exception_ptr& failure);

}  // namespace tenon::server
