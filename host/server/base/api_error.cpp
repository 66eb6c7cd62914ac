#include "host/server/base/api_error.hpp"

#include <tenon/tenon.hpp>

#include "core/support/error.hpp"
#include "host/server/base/hide_paths.hpp"

namespace tenon::server {
namespace {

ApiError without_paths(int status, const char* code, const char* message) {
  ApiError error(status, code, hide_paths(message));
  error.cause = message;
  return error;
}

ApiError server_error(bool lacks_memory, const char* message) {
  return lacks_memory ? without_paths(429, "out_of_memory", message)
                      : without_paths(500, "internal_error", message);
}

}  // namespace

ApiError to_api_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const ApiError& error) {
    return error;
  } catch (const api::Error& error) {
    if (error.kind() != TENON_ERROR_INVALID_ARGUMENT) {
      return server_error(error.kind() == TENON_ERROR_OUT_OF_MEMORY, error.what());
    }
    // One that blames a file starts with its path. Any other may quote the request's own slashes.
    if (*error.what() == '/') return without_paths(400, "invalid_value", error.what());
    return {400, "invalid_value", error.what()};
  } catch (...) {
    const Error error = current_error();
    return server_error(error.kind() == ErrorKind::out_of_memory, error.what());
  }
}

}  // namespace tenon::server
