#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/tasks/task.hpp"
#include "core/support/error.hpp"
#include "core/vision/picture.hpp"

namespace tenon {

struct Outcome {
  FinishReason reason = FinishReason::failed;
  std::optional<Error> error;  ///< If it failed.
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;     ///< Of the prompt, those that came from the prefix cache.
  uint32_t generated_tokens = 0;  ///< An end token counts.
  uint32_t drafted_tokens = 0;
  uint32_t accepted_tokens = 0;  ///< Of the drafted ones.
};

/// Whom a request is for.
struct Owner {
  uint64_t job = 0;         ///< Requests with the same number take turns as one; 0 for its own job.
  std::string cache_scope;  ///< Requests share cached prefixes only within one scope.
  std::string end_user;     ///< If set, what follows `shared_tokens` is cached for this user alone.
  uint64_t shared_tokens = 0;
};

/// A prompt, and the tasks that consume the model's outputs for it. Tasks and callbacks run on the
/// engine's thread, between steps, so they should be quick.
struct Request {
  std::vector<TokenId> prompt;
  std::vector<PromptImage> images;  ///< In order. They replace the prompt's tokens where they lie.
  uint32_t adapter = 0;             ///< One of the model's, from 1; 0 for none.
  bool reuse_cache = true;          ///< If false, bypass the prefix cache.
  Owner owner;

  /// Called when the request is first admitted. Must not throw.
  std::function<void()> on_start;

  /// Called exactly once, last, with the request's pages already released. Must not throw.
  std::function<void(const Outcome& outcome)> on_finish;

  /// Each row goes to them in this order. With none, the prompt is only computed and cached. They
  /// are destroyed before the callbacks, and so may borrow what those hold.
  std::vector<std::unique_ptr<Task>> tasks;

  uint32_t second_text = 0;  ///< If not 0, the prompt has token type 1 from this position on.
};

}  // namespace tenon
