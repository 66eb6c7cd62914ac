// A dialect is an API's way to spell generations: a function that reads one, and a writer.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "host/server/base/api_error.hpp"
#include "host/server/base/json.hpp"
#include "host/server/jobs/cost.hpp"
#include "host/server/jobs/generation.hpp"

namespace tenon::server {

/// Reasoning travels after this in the field that a client sends back unread (a `signature`, or
/// `encrypted_content`), so that it returns with the history. It is not encrypted.
inline constexpr std::string_view opaque_reasoning_prefix = "tenon:";

class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  /// The body of a reply that is not streamed.
  virtual std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                            const Usage& usage) = 0;

  // Server-sent events, which may be none. `fail` can come at any point, even first. A route that
  // never streams has no use for them.
  virtual std::string open(const Acceptance& /*acceptance*/) { return {}; }
  virtual std::string write(const Event& /*event*/) { return {}; }
  virtual std::string close(const Usage& /*usage*/) { return {}; }
  virtual std::string fail(const ApiError& /*error*/) { return {}; }

  /// For a stream that has been silent, even before `open`. A comment does not reset the idle timer
  /// of a client that waits for events, so a dialect that has an event for this sends that.
  virtual std::string keep_alive(const std::string& /*model*/) { return ": keep-alive\n\n"; }
};

struct Call {
  Generation generation;
  bool stream = false;
  std::unique_ptr<ReplyWriter> writer;
  std::set<std::string> ignored;  ///< The fields that had no effect.
  GenerationCost cost;
};

/// Throws an ApiError if the body is at fault.
using ReadCall = Call (*)(std::string_view body);

/// Makes a ReadCall of a function that reads a JSON object.
template <Call (*read)(const Field& body)>
Call read_json(std::string_view body) {
  const JsonBody json(body);
  Call call = read(json.root());
  call.ignored = json.ignored();
  call.cost = cost_of(call.generation, body.size());
  return call;
}

}  // namespace tenon::server
