#pragma once

#include <memory>
#include <optional>
#include <string>

#include "host/server/base/message.hpp"
#include "host/server/jobs/dialect.hpp"
#include "host/server/jobs/job.hpp"

namespace tenon::server {

/// Answers a call in some dialect with a job, whole or as a stream.
class Responder {
 public:
  /// `wake` says that `poll` may have more. Throws a 429 if the queue is full.
  Responder(Services& services, size_t client, ReadCall read,
            const std::shared_ptr<const Body>& body, Callback wake);

  /// Throws the job's error, unless a stream has begun and can carry it.
  Output poll();

  const Job& job() const { return job_; }

 private:
  Output poll_whole();
  Output poll_stream();
  Head with_warnings(Head head) const;
  std::string take_events();
  void expect_output();

  Services& services_;
  Callback wake_;
  Job job_;
  std::shared_ptr<Call> call_;  ///< Null until the body has been read.

  bool is_writing_ = false;
  std::optional<std::string> whole_;
  std::exception_ptr failure_;

  bool has_head_ = false;
  bool is_open_ = false;
  bool was_silent_ = false;
  Timer heartbeat_;
  Lifetime lifetime_;
};

}  // namespace tenon::server
