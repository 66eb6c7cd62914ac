#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/support/token.hpp"

namespace tenon {

/// The defaults draw from the model's own distribution. The steps run in this order: logit bias,
/// repetition penalty, frequency and presence penalties, temperature, top-k, top-p, min-p.
struct SamplingOptions {
  float temperature = 1;         ///< 0 is greedy.
  int32_t top_k = 0;             ///< 0 keeps every token.
  float top_p = 1;               ///< In [0, 1].
  float min_p = 0;               ///< In [0, 1], as a share of the best token's probability.
  float repetition_penalty = 1;  ///< Above 0. Scales the logits of tokens in the prompt or reply.
  float frequency_penalty = 0;   ///< In [-2, 2]. Subtracted for each use of a token in the reply.
  float presence_penalty = 0;    ///< In [-2, 2]. Subtracted once if a token is in the reply.
  std::vector<std::pair<TokenId, float>> logit_bias;  ///< Minus infinity bans a token.
  uint64_t seed = 0;
};

/// Throws invalid_argument, naming the field, if one is out of range.
void check_sampling_options(const SamplingOptions& options, uint32_t vocabulary);

/// Chooses the tokens of one reply. A choice depends only on the logits, the options, the earlier
/// tokens and (seed, choice, position): not on the CPU, the C library or any other sampler.
class Sampler {
 public:
  /// `choice` tells apart several replies to one request. Checks the options as above.
  Sampler(const SamplingOptions& options, uint32_t vocabulary, std::span<const TokenId> prompt,
          uint32_t choice = 0);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// Picks the token at `position` and records it for the penalties.
  /// Throws if a logit is NaN or plus infinity, or if none is finite.
  ///
  /// `logits` has one entry per token. It is left holding each token's relative chance of being
  /// drawn or, at temperature 0, its logit after the bias and the penalties.
  TokenId sample(std::span<float> logits, uint32_t position);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
