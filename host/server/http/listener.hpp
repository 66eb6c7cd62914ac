#pragma once

#include <memory>
#include <string>

#include "host/server/base/event_loop.hpp"

namespace tenon::server {

struct Services;

/// Accepts connections, and carries their requests to exchanges.
class HttpListener {
 public:
  /// Fails if it cannot listen where the settings say.
  explicit HttpListener(Services& services);
  ~HttpListener();

  std::string url() const;

  /// Stops listening, and closes each connection once it has no request. Then calls `on_empty`.
  void drain(Callback on_empty);

  void drop_connections();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::server
