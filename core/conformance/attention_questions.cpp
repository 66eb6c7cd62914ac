// The known answers of attention, which kv_write is judged through.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/conformance/question.hpp"

namespace tenon::conformance {
namespace {

enum class Mask {
  causal,
  window,  ///< With a soft cap and sinks, and leading positions if the sequence has its start.
  bidirectional
};

/// Keys or values that every cache format holds exactly: once rotated, they are 4-bit levels.
Matrix draw_storable(Question& q, uint32_t columns) {
  static constexpr std::array<float, 16> levels{6,  18,  31,  45,  60,  77,  98,  127,
                                                -6, -18, -31, -45, -60, -77, -98, -127};
  Matrix matrix = unrotate(tabulate(q.rows(), columns, [&](uint32_t row, uint32_t i) {
    return levels[(q.random.bits() & 15) | (i % 32 == row % 32 ? 7 : 0)] / 16;
  }));
  // The elements are multiples of 1/512, which f16 holds only below 4. One in millions is larger.
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    if (std::abs(matrix.values[i]) >= 4) std::fill_n(&matrix.values[i / 32 * 32], 32, 0.0F);
  }
  return matrix;
}

/// In a long context, the window is nearly as long.
tenon_attention_attributes attributes_for(Mask mask, uint32_t heads, const Size& size) {
  tenon_attention_attributes op{heads, 0, 0.125F};
  op.sees_ahead = mask == Mask::bidirectional ? 1 : 0;
  if (mask != Mask::window) return op;
  op.window = size.history > 256 ? size.history - 100 : 9;
  op.leading = size.first_position == 0 ? 3 : 0;
  op.soft_cap = 2;
  return op;
}

void attention(const char* format, uint32_t head_dim, Mask mask, Question& q) {
  const uint32_t heads = std::max(q.size.columns / head_dim, 1U);
  const uint32_t group = std::gcd(heads, 4U);
  const uint32_t kv_heads = heads / group;
  const Matrix keys = draw_storable(q, kv_heads * head_dim);
  const Matrix values = draw_storable(q, kv_heads * head_dim);
  const Matrix queries = q.draw(heads * head_dim);
  const Matrix sinks = q.draw_vector(heads, 1);
  const tenon_attention_attributes op = attributes_for(mask, heads, q.size);
  q.is_whole = mask == Mask::bidirectional;
  q.caches_history = true;

  Matrix y(q.rows(), queries.columns);
  const auto attend = [&](uint32_t row, uint32_t head) {
    const uint32_t first = row - q.offset_of(row);
    const uint32_t end = q.is_whole ? first + q.rows_per_sequence() : row + 1;
    const auto query = queries[row].subspan(head * head_dim, head_dim);
    const uint32_t kv_column = head / group * head_dim;
    double total = mask == Mask::window ? std::exp(sinks[0][head]) : 0;
    std::vector<double> sums(head_dim);
    for (uint32_t seen = first; seen < end; ++seen) {
      if (op.window != 0 && seen >= first + op.leading && seen + op.window <= row) continue;
      double score = op.scale * dot(query, keys[seen].subspan(kv_column));
      if (op.soft_cap != 0) score = op.soft_cap * std::tanh(score / op.soft_cap);
      const double share = std::exp(score);
      const float* value = &values[seen][kv_column];
      for (uint32_t i = 0; i < head_dim; ++i) sums[i] += share * value[i];
      total += share;
    }
    std::ranges::transform(sums, &y[row][head * head_dim],
                           [&](double sum) { return static_cast<float>(sum / total); });
  };
  for (uint32_t row = q.size.history; row < q.rows(); ++row) {
    for (uint32_t head = 0; head < heads; ++head) attend(row, head);
  }

  const PoolId pool = q.graph.add_pool({format, kv_heads, head_dim, {op.window, op.leading}});
  const Operand first = q.input(keys, {});
  q.graph.kv_write("kv_write", first, q.input(values, {}), pool);
  std::optional<WeightId> weight;
  if (mask == Mask::window) weight = q.add_vector(sinks);
  q.expect(q.graph.attention("attention", q.input(queries, {}), pool, op, weight),
           [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

/// One for each size of head, from `smallest` up, in each of the cache formats.
std::vector<Topic::Form> forms(std::span<const char* const> formats, uint32_t smallest, Mask mask) {
  std::vector<Topic::Form> all;
  for (const char* format : formats) {
    for (uint32_t head_dim = smallest; head_dim <= 256; head_dim *= 2) {
      all.emplace_back([=](Question& q) { attention(format, head_dim, mask, q); });
    }
  }
  return all;
}

}  // namespace

void add_attention_topics(std::vector<Topic>& topics) {
  static constexpr std::array names{"f16", "f32", "q8", "q4"};
  static constexpr std::array<const char*, 4> formats{TENON_STATE_KV_F16, TENON_STATE_KV_F32,
                                                      TENON_STATE_KV_Q8, TENON_STATE_KV_Q4};
  const Size two_pages{.rows = page_tokens + 4};
  // Over a longer context, an honest sum in f32 nears the tolerance of that class.
  const Reach long_context{Axis::context, 16'384};
  const Reach many_heads{Axis::columns, 8192};
  for (size_t i = 0; i < formats.size(); ++i) {
    const std::span format(&formats[i], 1);
    topics.push_back({"attention",
                      names[i],
                      forms(format, 64, Mask::causal),
                      two_pages,
                      {full_step, full_batch, many_heads, long_context}});
    topics.push_back({"attention", names[i] + std::string("_head128"),
                      forms(format, 128, Mask::causal), two_pages,
                      i == 0 ? std::vector{full_step, long_context} : std::vector<Reach>{}});
  }
  topics.push_back({"attention",
                    "window",
                    forms(formats, 64, Mask::window),
                    two_pages,
                    {long_step, {Axis::context, 4096}, {Axis::position, 1U << 20}},
                    "window"});
  topics.push_back({"attention",
                    "bidirectional",
                    forms(formats, 64, Mask::bidirectional),
                    two_pages,
                    {full_step, {Axis::sequences, 256}}});
}

}  // namespace tenon::conformance
