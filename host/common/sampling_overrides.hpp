#pragma once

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
  tenon_sampling applied_to(tenon_sampling sampling) const {
    sampling.temperature = temperature.value_or(sampling.temperature);
    if (top_k) sampling.top_k = *top_k;
    sampling.top_p = top_p.value_or(sampling.top_p);
    sampling.min_p = min_p.value_or(sampling.min_p);
    sampling.repetition_penalty = repetition_penalty.value_or(sampling.repetition_penalty);
    sampling.frequency_penalty = frequency_penalty.value_or(sampling.frequency_penalty);
    sampling.presence_penalty = presence_penalty.value_or(sampling.presence_penalty);
    sampling.logit_bias = logit_bias.data();
    sampling.logit_bias_count = logit_bias.size();
    sampling.seed = seed ? *seed : random_bits();
    return sampling;
  }
};

}  // namespace tenon
