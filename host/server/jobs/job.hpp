#pragma once

#include <memory>
#include <optional>
#include <set>

#include "host/server/base/watchdog.hpp"
#include "host/server/jobs/backlog.hpp"
#include "host/server/jobs/submission.hpp"

namespace tenon::server {

class Job;
struct Services;

/// The jobs that are not over.
class Jobs {
 public:
  /// The places that they take in the queue.
  size_t queue_depth() const {
    return queue_slots([](const Job&) { return true; });
  }

  void fail_all(const ApiError& error);

 private:
  friend class Job;

  size_t queue_slots(const std::function<bool(const Job&)>& counts) const;

  std::set<Job*> jobs_;
  uint64_t next_number_ = 1;
};

/// A generation's life: its place in the queue, its time limits, its model, and what comes of it.
/// Destroying it cancels it.
class Job {
 public:
  /// Takes a place in the queue, or throws a 429. `on_change` must not destroy the job.
  Job(Services& services, size_t client, Callback on_change);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Many choices take further places, and fail it with a 429 if the queue has filled meanwhile.
  void start(Generation generation, const GenerationCost& cost);

  /// Ends it at once, unless it is over.
  void fail(const ApiError& error);

  /// None once all its choices have started.
  size_t queue_slots() const;

  size_t client() const { return client_; }  ///< The index of its API key.
  bool is_over() const { return is_over_; }
  const std::optional<Acceptance>& acceptance() const { return acceptance_; }
  const std::optional<ApiError>& error() const { return error_; }
  const std::string& model() const { return model_; }  ///< Empty until it is known.
  Usage usage() const;

  /// The reader removes its events. Once the job is over, a worker may.
  const std::shared_ptr<Backlog>& backlog() const { return backlog_; }

 private:
  struct Choice {
    uint32_t prompt_tokens = 0;
    uint32_t cached_tokens = 0;
    uint32_t generated_tokens = 0;
    uint32_t reasoning_tokens = 0;
    Clock::time_point first_token;
    Clock::time_point last_token;
  };

  void check_room() const;
  void start_clocks();
  uint64_t progress() const;
  void on_model(const std::exception_ptr& failure);
  void submit();
  void tokenize();
  void accept();
  void collect();
  void handle(Notice& notice);
  void echo(Event event, size_t position);
  void on_started(uint32_t choice);
  void on_token(Notice& notice);
  void on_finished(const Notice& notice);
  void end();

  Services& services_;
  size_t client_;
  Callback on_change_;
  Clock::time_point arrival_ = Clock::now();
  Timer deadline_;
  Watchdog watchdog_;
  std::string model_;
  const ModelSlot* slot_ = nullptr;  ///< Null until the model is known.
  GenerationCost cost_;

  // Once the lease is granted, these three move into the submission.
  Generation generation_;
  Charge inputs_;
  std::unique_ptr<Lease> lease_;
  std::shared_ptr<Submission> submission_;  ///< A worker may share it.

  std::optional<Acceptance> acceptance_;
  std::vector<Choice> choices_;
  uint32_t replies_ = 1;
  size_t unstarted_ = 1;  ///< Until the generation is known, one choice is assumed.
  size_t finished_ = 0;
  uint64_t notices_ = 0;
  bool has_token_ = false;
  std::shared_ptr<Backlog> backlog_;
  std::optional<ApiError> error_;
  bool is_over_ = false;
  Lifetime lifetime_;
};

}  // namespace tenon::server
