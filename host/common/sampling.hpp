// SamplingOptions as the C API has them.
#pragma once

#include <array>
#include <vector>

#include <tenon/tenon.h>

#include "core/support/sampling_options.hpp"
#include "host/common/random.hpp"

namespace tenon {

/// The field for each of `real_sampling_options`, in its order.
inline constexpr std::array real_sampling_fields{&tenon_sampling::temperature,
                                                 &tenon_sampling::top_p,
                                                 &tenon_sampling::min_p,
                                                 &tenon_sampling::repetition_penalty,
                                                 &tenon_sampling::frequency_penalty,
                                                 &tenon_sampling::presence_penalty};
static_assert(real_sampling_fields.size() == real_sampling_options.size());

/// Overwrites the numbers that `options` sets. The logit bias needs storage, so it is left out.
inline void apply_numbers(const SamplingOptions& options, tenon_sampling& sampling) {
  for (size_t i = 0; i < real_sampling_options.size(); ++i) {
    if (const auto& value = options.*real_sampling_options[i].member) {
      sampling.*real_sampling_fields[i] = *value;
    }
  }
  if (options.top_k) sampling.top_k = *options.top_k;
  if (options.seed) sampling.seed = *options.seed;
}

/// A model's own `sampling` under what a user chose. `biases` is filled, and must outlive the
/// result.
inline tenon_sampling overridden(tenon_sampling sampling, const SamplingOptions& chosen,
                                 std::vector<tenon_logit_bias>& biases) {
  sampling.seed = random_bits();
  apply_numbers(chosen, sampling);
  for (const auto& [token, bias] : chosen.logit_bias) biases.push_back({token, bias});
  sampling.logit_bias = biases.data();
  sampling.logit_bias_count = biases.size();
  return sampling;
}

}  // namespace tenon
