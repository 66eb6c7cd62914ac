#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "host/server/base/api_error.hpp"
#include "host/server/base/charge.hpp"
#include "host/server/base/event_loop.hpp"
#include "host/server/jobs/prompt.hpp"
#include "host/server/models/model_pool.hpp"

namespace tenon::server {

/// What the engine said of one choice.
struct Notice {
  enum class Kind { started, prompt_scored, token, finished };

  Kind kind;
  Event event;
  uint32_t position = 0;          ///< If `prompt_scored`.
  api::Result result{};           ///< If `finished`.
  std::optional<ApiError> error;  ///< The same.
  Clock::time_point time = Clock::now();
};

/// A generation in the engine: one request for each choice. Destroying it cancels them.
class Submission {
 public:
  /// `on_notices` is called on the model's thread, once for any number of notices.
  Submission(Generation generation, Charge inputs, api::Owner owner, std::unique_ptr<Lease> lease,
             Callback on_notices);

  // These belong on a worker, and nothing else may be called meanwhile. `submit` tokenizes, and
  // compiles the format too unless that has been done.
  void compile_format();
  void submit();

  /// Once it has been submitted, it has no inputs.
  const Generation& generation() const { return generation_; }
  const std::vector<Prompt>& prompts() const { return prompts_; }
  const Lease& lease() const { return *lease_; }
  std::string unenforced() const;

  std::vector<Notice> take_notices();

 private:
  void check_model() const;
  void check_memory();
  void submit_replies();
  void submit_prefill_only(uint32_t choice);
  api::Owner owner_of(const Prompt& prompt) const;
  api::GenerateOptions options() const;
  api::Callbacks callbacks(uint32_t choice, size_t prompt_size);
  bool add(Notice notice);

  Generation generation_;
  Charge inputs_;
  api::Owner owner_;
  std::unique_ptr<Lease> lease_;
  Callback on_notices_;
  std::vector<Prompt> prompts_;
  std::optional<api::ReplyFormat> format_;
  std::vector<Event> next_events_;  ///< By choice, as the model's thread fills them in.

  std::mutex mutex_;
  std::vector<Notice> notices_;

  std::vector<api::Request> requests_;  ///< Last, since their callbacks use the rest.
};

}  // namespace tenon::server
