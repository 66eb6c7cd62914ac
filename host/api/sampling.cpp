#include "host/api/sampling.hpp"

#include <algorithm>

#include "core/sampling/distribution.hpp"
#include "host/api/model.hpp"
#include "host/common/sampling.hpp"

namespace tenon::library {
namespace {

/// For a model whose files recommend nothing: small ones ramble at 1. No filter goes with it, since
/// that would stay on, unseen, for a caller who sets only the temperature.
constexpr float fallback_temperature = 0.7F;

}  // namespace

SamplingOptions read_sampling(const tenon_sampling& given) {
  SamplingOptions options{
      .top_k = static_cast<int32_t>(std::clamp<int64_t>(given.top_k, INT32_MIN, INT32_MAX)),
      .seed = given.seed};
  for (size_t i = 0; i < real_sampling_options.size(); ++i) {
    options.*real_sampling_options[i].member = given.*real_sampling_fields[i];
  }
  for (const auto& [token, bias] : array(given.logit_bias, given.logit_bias_count, "logit_bias")) {
    options.logit_bias.emplace_back(token, bias);
  }
  return options;
}

SamplingOptions LoadedModel::default_sampling() const {
  SamplingOptions options = assets().generation.sampling;
  const auto is_stated = [&](const RealSamplingOption& option) {
    return option.shapes_draw && (options.*option.member).has_value();
  };
  if (!options.top_k && std::ranges::none_of(real_sampling_options, is_stated)) {
    options.temperature = fallback_temperature;
  }
  for (const RealSamplingOption& option : real_sampling_options) {
    if (!(options.*option.member)) options.*option.member = option.neutral;
  }
  return options;
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_get_sampling(const tenon_model* model, tenon_sampling* sampling) {
  return guarded([&] {
    const tenon::SamplingOptions options = required(model, "model").state->default_sampling();
    tenon::apply_numbers(options, blank_struct(sampling, "sampling"));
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
