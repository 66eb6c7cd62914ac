#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

namespace tenon::server {

/// Writes lines to a descriptor without ever waiting for its reader. Lines for a pipe, a socket or
/// a terminal go through a bounded queue to a thread, and are dropped while that is full. A regular
/// file has no reader to wait for, so it is written at once, and is complete after a crash.
class LogWriter {
 public:
  /// Makes the line that is written when the queue has drained after a loss.
  using DescribeLoss = std::function<std::string(uint64_t lines)>;

  LogWriter(int descriptor, DescribeLoss describe_loss);

  /// Gives the reader a second to take what is left.
  ~LogWriter();

  /// From any thread.
  void write(std::string line) const;
  uint64_t dropped_lines() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  ///< A thread that is stuck in a write keeps it past the end.
  std::thread thread_;
};

}  // namespace tenon::server
