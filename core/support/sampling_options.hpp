// The sampling options, as flags, requests and a model's files state them and the sampler takes
// them. The flags, the request fields, the files' keys and the range checks follow from one table.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/support/token.hpp"

namespace tenon {

/// An option that a request leaves unset comes from the model. One that reaches the sampler unset
/// leaves the distribution as it is. The steps run in this order: logit bias, repetition penalty,
/// frequency and presence penalties, temperature, top-k, top-p, min-p.
struct SamplingOptions {
  std::optional<float> temperature;  ///< 0 is greedy.
  std::optional<int32_t> top_k;      ///< 0 keeps every token.
  std::optional<float> top_p;
  std::optional<float> min_p;               ///< As a share of the best token's probability.
  std::optional<float> repetition_penalty;  ///< Scales the logits of tokens in the prompt or reply.
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::vector<std::pair<TokenId, float>> logit_bias;  ///< Minus infinity bans a token.
  std::optional<uint64_t> seed;
};

struct RealSamplingOption {
  std::string_view name;  ///< In a request and in generation_config.json. With dashes, the flag.
  std::optional<float> SamplingOptions::* member;
  const char* help;
  float neutral;  ///< The value at which it does nothing.
  float low = 0;
  float high = std::numeric_limits<float>::infinity();  ///< An infinite end is itself excluded.
  bool excludes_low = false;
  bool shapes_draw = false;    ///< It matters only to a random draw, so `do_sample` governs it.
  std::string_view gguf_name;  ///< After `general.sampling.`. Empty if no model's files state it.
};

inline constexpr auto real_sampling_options = std::to_array<RealSamplingOption>({
    {.name = "temperature",
     .member = &SamplingOptions::temperature,
     .help = "0 always takes the best token",
     .neutral = 1,
     .shapes_draw = true,
     .gguf_name = "temp"},
    {.name = "top_p",
     .member = &SamplingOptions::top_p,
     .help = "Keep the best tokens up to this probability",
     .neutral = 1,
     .high = 1,
     .shapes_draw = true,
     .gguf_name = "top_p"},
    {.name = "min_p",
     .member = &SamplingOptions::min_p,
     .help = "Keep tokens X times as likely as the best, or more",
     .neutral = 0,
     .high = 1,
     .shapes_draw = true,
     .gguf_name = "min_p"},
    {.name = "repetition_penalty",
     .member = &SamplingOptions::repetition_penalty,
     .help = "Above 1, discourages tokens that have appeared",
     .neutral = 1,
     .excludes_low = true,
     .gguf_name = "penalty_repeat"},
    {.name = "frequency_penalty",
     .member = &SamplingOptions::frequency_penalty,
     .help = "Subtracted for each use of a token in the reply",
     .neutral = 0,
     .low = -2,
     .high = 2},
    {.name = "presence_penalty",
     .member = &SamplingOptions::presence_penalty,
     .help = "Subtracted once if a token is in the reply",
     .neutral = 0,
     .low = -2,
     .high = 2},
});

}  // namespace tenon
