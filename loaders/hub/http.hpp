#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "loaders/hub/resolve_model.hpp"

namespace tenon::hub {

/// The callbacks may throw, which ends the transfer.
struct Request {
  std::string url;
  uint64_t offset = 0;  ///< The first byte wanted. A server is free to start from 0 instead.
  /// Gets the body of a successful reply, piece by piece, each with its place in the whole file.
  std::function<void(uint64_t offset, std::string_view bytes)> on_data;
  /// Runs at least once a second, even while nothing arrives.
  std::function<void()> on_tick;
};

struct Response {
  long status = 0;                      ///< 0 if the transfer itself failed.
  std::string reason;                   ///< Why it did, or what the server said as it refused.
  std::string error_code;               ///< The hub's name for a refusal, such as GatedRepo.
  bool transient = false;               ///< Trying again may help.
  std::chrono::seconds retry_after{0};  ///< By Retry-After, or by RateLimit on a 429.
  std::string next_page;

  bool ok() const { return status == 200 || status == 206; }
};

/// GET requests over connections that are kept open. Follows redirects. The token goes only to the
/// endpoint's own scheme, host and port.
class Http {
 public:
  explicit Http(const HubSettings& settings);

  /// The endpoint, with one slash at its end.
  const std::string& root() const { return root_; }

  Response get(const Request& request);

 private:
  std::string root_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// Percent-encodes all but slashes and the characters that never need it.
std::string escape_path(std::string_view path);

}  // namespace tenon::hub
