#pragma once

#include <memory>
#include <optional>
#include <string>

#include "host/server/base/api_error.hpp"
#include "host/server/base/event_loop.hpp"
#include "host/server/base/message.hpp"

namespace tenon::server {

class Body;
class Responder;
struct Route;
struct Services;

/// One request and its response: all that a transport needs of the server. The transport calls
/// `admit`, `receive` and `start`, or at any point `refuse`, and then polls until the last output.
/// To destroy it sooner means that the client has left.
class Exchange {
 public:
  /// `wake` says that `poll` may have more.
  Exchange(Services& services, Request request, Callback wake);
  ~Exchange();

  /// False if it has been refused on its header alone, so that its body need not be read.
  bool admit();

  /// The next piece of the body. False if it has been refused for want of memory.
  bool receive(std::string_view piece);

  void start();
  void refuse(const ApiError& error);

  /// Never waits, and may give nothing.
  Output poll();

 private:
  void check_request();
  void add_headers(Head& head) const;
  void record(int status, const ApiError* error);

  Services& services_;
  Request request_;
  Callback wake_;
  std::string id_;
  Clock::time_point arrival_ = Clock::now();
  const Route* route_;
  std::optional<size_t> client_;  ///< The index of its API key.
  std::shared_ptr<Body> body_;    ///< A worker may share it.

  std::optional<Output> answer_;  ///< If it needs no responder, or has lost it.
  std::optional<ApiError> error_;
  std::unique_ptr<Responder> responder_;
  bool is_recorded_ = false;
};

}  // namespace tenon::server
