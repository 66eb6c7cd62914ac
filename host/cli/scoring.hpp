#pragma once

#include <cstdint>
#include <span>

#include <tenon/tenon.hpp>

namespace tenon::cli {

/// Sums over the tokens that were predicted. All but the first two need a second model.
struct PerplexitySums {
  uint64_t tokens = 0;
  double negative_log_likelihood = 0;  ///< In nats.
  double against_negative_log_likelihood = 0;
  double kl_divergence = 0;  ///< KL(against || model).
  uint64_t agreements = 0;
};

/// Adds the score of each token of a fresh sequence but its first. `against` may be null. However
/// long the sequence, no logits are kept beyond each model's own step.
void score_sequence(const api::Model& model, const api::Model* against,
                    std::span<const api::Token> tokens, PerplexitySums& scores);

}  // namespace tenon::cli
