#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <tenon/tenon.h>

#include "host/common/random.hpp"

namespace tenon {

/// What a user or a client chose. The rest comes from the model, but for the seed, which is random.
struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::vector<tenon_logit_bias> logit_bias;
  std::optional<uint64_t> seed;

  /// The result points into `logit_bias`.
  tenon_sampling applied_to(tenon_sampling sampling) const;
};

/// A real-valued sampling option. The command line makes a flag of each.
struct RealSamplingOption {
  const char* flag;
  const char* help;
  std::optional<float> SamplingOverrides::* chosen;
  float tenon_sampling::* field;
};

inline constexpr auto real_sampling_options = std::to_array<RealSamplingOption>({
    {"--temperature", "0 always takes the best token", &SamplingOverrides::temperature,
     &tenon_sampling::temperature},
    {"--top-p", "Keep the best tokens up to this probability", &SamplingOverrides::top_p,
     &tenon_sampling::top_p},
    {"--min-p", "Keep tokens X times as likely as the best, or more", &SamplingOverrides::min_p,
     &tenon_sampling::min_p},
    {"--repetition-penalty", "Above 1, discourages tokens that have appeared",
     &SamplingOverrides::repetition_penalty, &tenon_sampling::repetition_penalty},
    {"--frequency-penalty", "Subtracted for each use of a token in the reply",
     &SamplingOverrides::frequency_penalty, &tenon_sampling::frequency_penalty},
    {"--presence-penalty", "Subtracted once if a token is in the reply",
     &SamplingOverrides::presence_penalty, &tenon_sampling::presence_penalty},
});

inline tenon_sampling SamplingOverrides::applied_to(tenon_sampling sampling) const {
  for (const RealSamplingOption& option : real_sampling_options) {
    if (const std::optional<float>& value = this->*option.chosen) sampling.*option.field = *value;
  }
  if (top_k) sampling.top_k = *top_k;
  sampling.logit_bias = logit_bias.data();
  sampling.logit_bias_count = logit_bias.size();
  sampling.seed = seed ? *seed : random_bits();
  return sampling;
}

}  // namespace tenon
