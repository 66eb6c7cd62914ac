#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/engine/tasks/score.hpp"
#include "core/sampling/constraint.hpp"
#include "core/sampling/sampler.hpp"

namespace tenon {

struct GenerateOptions {
  uint32_t max_tokens = UINT32_MAX;  ///< At least 1.
  SamplingOptions sampling;
  uint32_t choice = 0;  ///< Tells apart several replies with one seed.
  std::vector<TokenId> end_tokens;
  bool speculates = true;
  std::shared_ptr<Constraint> constraint;  ///< May be null. It serves this task alone.

  LogprobOptions logprobs;    ///< If it has a callback, that precedes each call of on_token.
  bool end_logprobs = false;  ///< An end token's are reported too.

  /// Gets each sampled token, except an end token. Returning false stops the request.
  std::function<bool(TokenId token)> on_token;
};

/// Samples a reply, a token from each row of logits. It overwrites them, so it is the last task.
std::unique_ptr<Task> make_generate_task(GenerateOptions options);

}  // namespace tenon
