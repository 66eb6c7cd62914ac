#pragma once

#include <string>
#include <string_view>

#include "host/server/base/message.hpp"

// The parts of HTTP/1.1's syntax that need no socket.

namespace tenon::server {

/// The decoded path of a request's target. A malformed escape stays as it is.
std::string path_of(std::string_view target);

/// An output's bytes, in three parts, so that a large body is not copied on the event loop.
struct Frame {
  std::string before;
  std::string_view body;  ///< The output's.
  std::string after;
};

/// Turns the outputs of one response into bytes.
struct Framing {
  bool can_chunk = true;  ///< False for HTTP/1.0, where only closing can end a stream.
  bool has_body = true;   ///< False for HEAD.
  bool keep_alive = false;
  bool is_chunked = false;

  /// `reason` is the name of the head's status, if it has a head.
  Frame frame(const Output& output, std::string_view reason);
};

}  // namespace tenon::server
