#include "host/api/sampling.hpp"

#include <array>

#include "core/sampling/distribution.hpp"
#include "host/api/model.hpp"

namespace tenon::library {
namespace {

/// For a model whose files recommend nothing: small ones ramble at 1. No filter goes with it, since
/// that would stay on, unseen, for a caller who sets only the temperature.
constexpr float fallback_temperature = 0.7F;

using Stated = TextAssets::Sampling;

/// A real-valued option in the C API, in the sampler, and in a model's generation config.
struct RealOption {
  float tenon_sampling::* exported;
  float SamplingOptions::* internal;
  std::optional<float> Stated::* stated = nullptr;  ///< Null if no file states it.
};

constexpr auto real_options = std::to_array<RealOption>({
    {&tenon_sampling::temperature, &SamplingOptions::temperature, &Stated::temperature},
    {&tenon_sampling::top_p, &SamplingOptions::top_p, &Stated::top_p},
    {&tenon_sampling::min_p, &SamplingOptions::min_p, &Stated::min_p},
    {&tenon_sampling::repetition_penalty, &SamplingOptions::repetition_penalty,
     &Stated::repetition_penalty},
    {&tenon_sampling::frequency_penalty, &SamplingOptions::frequency_penalty},
    {&tenon_sampling::presence_penalty, &SamplingOptions::presence_penalty},
});

}  // namespace

SamplingOptions read_sampling(const tenon_sampling& given) {
  SamplingOptions options{
      .top_k = static_cast<int32_t>(std::clamp<int64_t>(given.top_k, INT32_MIN, INT32_MAX)),
      .seed = given.seed};
  for (const RealOption& real : real_options) options.*real.internal = given.*real.exported;
  for (const auto& [token, bias] : array(given.logit_bias, given.logit_bias_count, "logit_bias")) {
    options.logit_bias.emplace_back(token, bias);
  }
  return options;
}

SamplingOptions LoadedModel::default_sampling() const {
  const Stated& stated = assets().sampling;
  const bool has_recipe = stated.temperature || stated.top_k || stated.top_p || stated.min_p;
  SamplingOptions options;
  if (!has_recipe) options.temperature = fallback_temperature;
  options.top_k = stated.top_k.value_or(options.top_k);
  for (const RealOption& real : real_options) {
    if (real.stated != nullptr && stated.*real.stated)
      options.*real.internal = *(stated.*real.stated);
  }
  return options;
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_get_sampling(const tenon_model* model, tenon_sampling* sampling) {
  return guarded([&] {
    const tenon::SamplingOptions options = required(model, "model").state->default_sampling();
    tenon_sampling& out = blank_struct(sampling, "sampling");
    out.top_k = options.top_k;
    for (const RealOption& real : real_options) out.*real.exported = options.*real.internal;
  });
}

tenon_error* tenon_score_token(const float* logits, const float* reference, size_t count,
                               tenon_token token, tenon_score* score) {
  return guarded([&] {
    tenon_score& out = blank_struct(score, "score");
    const std::span row = array(logits, count, "logits");
    out.logprob = tenon::log_probability(row, token);
    if (reference == nullptr) return;
    const std::span other(reference, count);
    out.reference_logprob = tenon::log_probability(other, token);
    out.kl_divergence = tenon::kl_divergence(other, row);
    out.same_top_token = tenon::argmax(other) == tenon::argmax(row);
  });
}
