#include "core/engine/embedding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon {
namespace {

using Pooling = EmbeddingConfig::Pooling;

std::vector<float> finish(std::span<const double> sum, size_t rows, bool normalizes) {
  const double length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0));
  if (!std::isfinite(length)) fail(ErrorKind::backend, "the embedding is not finite");
  const double divisor = normalizes && length > 0 ? length : static_cast<double>(rows);
  std::vector<float> vector;
  vector.reserve(sum.size());
  for (const double value : sum) vector.push_back(static_cast<float>(value / divisor));
  return vector;
}

}  // namespace

void pool_rows(Request& request, EmbeddingConfig config, PoolingRange range,
               std::function<void(std::span<const float>)> on_vector) {
  const size_t count = request.prompt.size();
  // If there is nothing after the instruction, its last row stands for the text.
  const size_t first = std::min(range.first_row, count - 1);
  const size_t pooled = config.pooling == Pooling::mean ? count - first : 1;
  request.last_logits_only = config.pooling == Pooling::last;
  request.reuse_cache &= request.last_logits_only;
  request.on_prompt_logits = [=, sum = std::vector<double>(), on_vector = std::move(on_vector)](
                                 uint32_t position, std::span<const float> row) mutable {
    sum.resize(row.size());
    if (config.pooling == Pooling::first ? position == first : position >= first) {
      for (size_t i = 0; i < row.size(); ++i) sum[i] += row[i];
    }
    if (position + 1 < count) return true;
    std::vector<float> vector = finish(sum, pooled, config.normalizes);
    if (range.dimensions > 0) vector.resize(std::min(range.dimensions, vector.size()));
    on_vector(vector);
    return true;
  };
}

}  // namespace tenon
