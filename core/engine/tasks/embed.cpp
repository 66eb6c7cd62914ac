#include "core/engine/tasks/embed.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/graph/ports.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

using Pooling = EmbeddingConfig::Pooling;

class EmbedTask final : public Task {
 public:
  explicit EmbedTask(EmbedOptions options) : options_(std::move(options)) {}

  TaskNeeds prepare(std::span<const TokenId> prompt, uint32_t /*vocabulary*/) override {
    const bool pools_last = options_.config.pooling == Pooling::last;
    // If there is nothing after the instruction, its last row stands for the text.
    const size_t first = std::min(pools_last ? SIZE_MAX : options_.first_row, prompt.size() - 1);
    return {.output = ports::hidden_states,
            .first_position = static_cast<uint32_t>(first),
            .bypasses_cache = !pools_last,
            .rope_by_prompt_length = true};
  }

  TaskResult consume(const OutputRow& row) override {
    if (rows_ == 0 || options_.config.pooling == Pooling::mean) {
      sum_.resize(row.values.size());
      std::ranges::transform(sum_, row.values, sum_.begin(), std::plus());
      ++rows_;
    }
    if (!row.is_last()) return {};
    if (options_.head && !options_.head->is_empty()) {
      for (double& value : sum_) value /= rows_;
      sum_ = options_.head->apply(std::move(sum_));
      rows_ = 1;
    }
    options_.on_vector(options_.config.labels > 0 ? std::vector{score()} : pooled());
    return {};
  }

 private:
  float score() const {
    const double logit = sum_[0] - (sum_.size() > 1 ? sum_[1] : 0);
    if (!std::isfinite(logit)) fail(ErrorKind::backend, "the score is not finite");
    return static_cast<float>(options_.gives_logit ? logit : 1 / (1 + std::exp(-logit)));
  }

  std::vector<float> pooled() const {
    const double norm = std::sqrt(std::inner_product(sum_.begin(), sum_.end(), sum_.begin(), 0.0));
    if (!std::isfinite(norm)) fail(ErrorKind::backend, "the embedding is not finite");
    const double divisor = options_.config.normalizes && norm > 0 ? norm : rows_;
    std::vector<float> vector;
    vector.reserve(sum_.size());
    for (const double value : sum_) vector.push_back(static_cast<float>(value / divisor));
    if (options_.dimensions > 0) vector.resize(std::min(options_.dimensions, vector.size()));
    return vector;
  }

  EmbedOptions options_;
  std::vector<double> sum_;
  uint32_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_embed_task(EmbedOptions options) {
  return std::make_unique<EmbedTask>(std::move(options));
}

}  // namespace tenon
