#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "core/engine/tasks/embed.hpp"
#include "core/engine/tasks/generate.hpp"
#include "host/api/model.hpp"
#include "host/api/reply.hpp"

namespace tenon::library {

/// The tasks that a call asks for, before they are connected to the application's callbacks.
struct RequestTasks {
  std::optional<GenerateOptions> generate;
  std::optional<EmbedOptions> embed;
  bool scores_prompt = false;
  uint32_t top_logprobs = 0;
  bool last_logits_only = false;  ///< For on_logits.
};

}  // namespace tenon::library

/// Carries a request's events from the engine to the application. The handle and the engine each
/// hold a share of it, so it outlives any callback that is running when it is released.
struct tenon_request {
 public:
  using Reply = tenon::library::Reply;  ///< Without one, tokens have no text.

  /// Sets `handle` before any callback can run, and leaves it null if the engine refuses.
  static void submit(const std::shared_ptr<tenon::library::LoadedModel>& model,
                     tenon::Request request, tenon::library::RequestTasks tasks,
                     std::optional<Reply> reply, const tenon_callbacks& callbacks,
                     tenon_request*& handle);

  tenon_request(std::optional<Reply> reply, const tenon_callbacks& callbacks);

  void cancel();

  /// Throws what the request failed with. Leaves `result` alone if the time runs out.
  void wait(std::optional<std::chrono::milliseconds> timeout, tenon_result& result);

  void release();

  tenon::library::OwningProcess process;

 private:
  std::vector<std::unique_ptr<tenon::Task>> connect(tenon::library::RequestTasks tasks);
  void attach(const std::shared_ptr<tenon::Sequence>& sequence);

  // On the engine's thread.
  bool on_token(tenon::TokenId token);
  bool on_logits(uint32_t position, std::span<const float> logits);
  void on_logprobs(const tenon::Logprobs& logprobs);
  void on_finish(const tenon::Outcome& outcome);
  void emit(tenon::TokenId token, std::span<const tenon::ReplyPart> parts);
  void flush_text(bool has_ended);
  tenon_result export_result(const tenon::Outcome& outcome) const;
  bool met_stop_string() const { return reply_ && reply_->stream().stopped(); }
  tenon_finish_reason export_reason(tenon::FinishReason reason) const;

  tenon_callbacks callbacks_;
  tenon::library::CallbackGate gate_;
  std::optional<Reply> reply_;
  std::atomic<bool> cancelled_ = false;

  // The handle's shares. The engine must have none in the model, or it would destroy itself.
  std::shared_ptr<tenon_request> self_;
  std::shared_ptr<tenon::library::LoadedModel> model_;

  std::mutex mutex_;
  std::weak_ptr<tenon::Sequence> sequence_;
  tenon_result result_{};
  std::exception_ptr failure_;
};
