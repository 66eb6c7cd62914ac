#include "core/sampling/distribution.hpp"
#include "host/api/boundary.hpp"

using namespace tenon::library;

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
