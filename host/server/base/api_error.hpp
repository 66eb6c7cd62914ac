#pragma once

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

  int status;
  std::string code;
  std::string message;  ///< It may quote the request, unless the status is 500 or above.
  std::string param;    ///< The field at fault, or empty.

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

/// Whatever was thrown. It is the client's fault only if libtenon says so.
ApiError to_api_error(const std::exception_ptr& failure);

}  // namespace tenon::server
