#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/sampling/constraint.hpp"
#include "core/sampling/distribution.hpp"
#include "core/sampling/sampler.hpp"
#include "core/support/error.hpp"
#include "core/support/token.hpp"

namespace tenon {

enum class FinishReason {
  end_token,  ///< The model ended its reply.
  stopped,    ///< A callback returned false.
  length,     ///< It reached max_tokens, or the end of the context.
  cancelled,
  failed,
};

struct Outcome {
  FinishReason reason = FinishReason::failed;
  std::optional<Error> error;  ///< If it failed.
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;     ///< Of the prompt, those that were not computed again.
  uint32_t generated_tokens = 0;  ///< An end token counts.
  uint32_t drafted_tokens = 0;
  uint32_t accepted_tokens = 0;  ///< Of those.
};

/// What the model itself thought of a token, before any bias, penalty or filter.
struct Logprobs {
  uint32_t position = 0;
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;
};

/// Whom a request is for.
struct Owner {
  uint64_t job = 0;         ///< Requests with the same number take turns as one; 0 for its own job.
  std::string cache_scope;  ///< Requests share cached prefixes only within one scope.
  std::string end_user;     ///< If set, what follows `shared_tokens` is cached for this user alone.
  uint64_t shared_tokens = 0;
};

/// A prompt to continue, or only to evaluate. The callbacks run on the engine's thread, between
/// steps, so they should be quick. One that throws fails its own request and no other.
struct Request {
  std::vector<TokenId> prompt;
  uint32_t max_tokens = UINT32_MAX;  ///< 0 evaluates the prompt and samples nothing.
  SamplingOptions sampling;
  uint32_t choice = 0;   ///< Tells apart several replies with one seed.
  uint32_t adapter = 0;  ///< One of the model's, from 1; 0 for none.
  std::vector<TokenId> end_tokens;
  bool reuse_cache = true;  ///< If false, bypass the prefix cache.
  bool speculates = true;
  Owner owner;
  std::shared_ptr<Constraint> constraint;  ///< May be null. It serves this request alone.

  uint32_t top_logprobs = 0;
  bool prompt_logprobs = false;   ///< on_logprobs also gets each prompt token but the first.
  bool end_logprobs = false;      ///< on_logprobs also gets an end token.
  bool last_logits_only = false;  ///< on_prompt_logits gets no others, so the cache can serve.

  /// Called when the request first stops waiting. Must not throw.
  std::function<void()> on_start;

  /// If set, gets the logits after each prompt token, once each and in order.
  std::function<bool(uint32_t position, std::span<const float> logits)> on_prompt_logits;

  /// If set, precedes each call of on_token.
  std::function<void(const Logprobs& logprobs)> on_logprobs;

  /// Gets each sampled token, except an end token.
  std::function<bool(TokenId token)> on_token;

  /// Called exactly once, last, with the request's pages already released. Must not throw.
  std::function<void(const Outcome& outcome)> on_finish;
};

}  // namespace tenon
