#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/support/descriptor.hpp"
#include "host/api/boundary.hpp"

namespace tenon::library {

/// A tenon_event that owns its data.
struct OwnedEvent {
  tenon_event head{};  ///< Without its pointers, which view() fills in.
  std::string text;
  std::vector<float> values;
  tenon_logprobs logprobs{};
  std::vector<tenon_logprob> top;
  tenon_result result{};
  tenon_error error;

  size_t bytes() const;
  tenon_event view();
};

/// A bounded queue from any number of producers to one consumer. A full queue holds its producers
/// back for as long as the consumer keeps polling.
class EventBuffer {
 public:
  /// How long a producer waits for a poll. It stalls a whole model meanwhile.
  static constexpr std::chrono::seconds patience{1};

  explicit EventBuffer(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  /// False if the queue is full, and nobody has polled in time.
  [[nodiscard]] bool push(OwnedEvent event);

  /// Takes the events of `reserved` whatever the limit. It neither waits nor allocates.
  void push_reserved(std::list<OwnedEvent>& reserved);

  /// The oldest event, which lasts until the next call. Null if the time runs out.
  OwnedEvent* poll(std::optional<std::chrono::milliseconds> timeout);

  /// The read end of a pipe that holds one byte while there are events.
  int descriptor();

  /// Drops every event, those to come included.
  void close();

  uint64_t max_bytes() const { return max_bytes_; }

 private:
  void append(std::list<OwnedEvent>& more);
  void update_pipe();

  const uint64_t max_bytes_;
  std::list<OwnedEvent> taken_;  ///< What poll() returned last.

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::condition_variable polled_;
  std::list<OwnedEvent> events_;
  uint64_t bytes_ = 0;
  uint64_t polls_ = 0;
  bool is_stalled_ = false;  ///< A producer waited in vain, so the next need not wait.
  bool is_closed_ = false;
  Descriptor pipe_reader_;
  Descriptor pipe_writer_;
  bool pipe_has_byte_ = false;
};

}  // namespace tenon::library
