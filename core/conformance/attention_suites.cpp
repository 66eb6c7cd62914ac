// Known-answer tests of attention. They also cover kv_write, which has no output of its own.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/conformance/test_case.hpp"

namespace tenon::conformance {
namespace {

enum class Mask {
  causal,
  window,  ///< With a soft cap and sinks, and leading positions if the sequence has its start.
  bidirectional,
  centred,   ///< Bidirectional within a window.
  biased,    ///< Bidirectional, with a relative position bias.
  row_bias,  ///< Causal, where each row has its own sinks and bias.
  spans      ///< Bidirectional within each image, and with a window.
};

/// Keys or values that every cache format holds exactly: once rotated, they are 4-bit levels.
FloatMatrix draw_storable(TestCase& tc, uint32_t columns) {
  static constexpr std::array<float, 16> levels{6,  18,  31,  45,  60,  77,  98,  127,
                                                -6, -18, -31, -45, -60, -77, -98, -127};
  FloatMatrix matrix = unrotate(tabulate(tc.rows(), columns, [&](uint32_t row, uint32_t i) {
    return levels[(tc.random.bits() & 15) | (i % 32 == row % 32 ? 7 : 0)] / 16;
  }));
  // The elements are multiples of 1/512, which f16 holds only below 4. One in millions is larger.
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    if (std::abs(matrix.values[i]) >= 4) std::fill_n(&matrix.values[i / 32 * 32], 32, 0.0F);
  }
  return matrix;
}

/// In a long context, the sliding window covers all but 100 positions.
tenon_attention_attributes attributes_for(Mask mask, uint32_t heads, const Size& size) {
  tenon_attention_attributes op{heads, 0, 0.125F};
  if (mask == Mask::bidirectional || mask == Mask::biased) op.sees_ahead = TENON_AHEAD_SEQUENCE;
  if (mask == Mask::centred) return {heads, 11, op.scale, 0, 0, TENON_AHEAD_SEQUENCE};
  if (mask == Mask::spans) return {heads, 19, op.scale, 0, 0, TENON_AHEAD_SPAN};
  if (mask != Mask::window) return op;
  op.window = size.history > 256 ? size.history - 100 : 9;
  op.leading = size.first_position == 0 ? 3 : 0;
  op.soft_cap = 2;
  return op;
}

/// The row after the last that `row` sees.
uint32_t visible_end(const TestCase& tc, const tenon_attention_attributes& op, uint32_t row) {
  if (op.sees_ahead == TENON_AHEAD_SEQUENCE) {
    const uint32_t end = row - tc.offset_of(row) + tc.rows_per_sequence();
    return op.window == 0 ? end : std::min(end, row + op.window);
  }
  return row + (tc.is_in_image(row) ? tc.image_up_to(row)->end() - tc.position_of(row) : 1);
}

void attention_case(const char* format, uint32_t head_dim, Mask mask, TestCase& tc) {
  const uint32_t heads = std::max(tc.size.columns / head_dim, 1U);
  const uint32_t group = std::gcd(heads, 4U);
  const uint32_t kv_heads = heads / group;
  const FloatMatrix keys = draw_storable(tc, kv_heads * head_dim);
  const FloatMatrix values = draw_storable(tc, kv_heads * head_dim);
  const FloatMatrix queries = tc.draw(heads * head_dim);
  const FloatMatrix sinks = tc.draw_vector(heads, 1);
  constexpr uint32_t reach = 13;
  std::optional<FloatMatrix> bias;
  if (mask == Mask::biased) bias = tc.draw_vector(heads * (2 * reach + 1), 0);
  const bool has_row_bias = mask == Mask::row_bias;
  const FloatMatrix by_row = tc.draw(has_row_bias ? heads * (reach + 1) : 1);  // Then the sinks.
  const tenon_attention_attributes op = attributes_for(mask, heads, tc.size);
  tc.is_unchunked = op.sees_ahead != TENON_AHEAD_NOTHING;
  if (mask == Mask::spans) tc.add_images();
  tc.caches_history = true;

  FloatMatrix y(tc.rows(), queries.columns);
  const auto attend = [&](uint32_t row, uint32_t head) {
    const uint32_t first = row - tc.offset_of(row);
    const uint32_t end = visible_end(tc, op, row);
    const auto query = queries[row].subspan(head * head_dim, head_dim);
    const uint32_t kv_column = head / group * head_dim;
    double total = mask == Mask::window ? std::exp(sinks[0][head]) : 0;
    if (has_row_bias) total = std::exp(by_row[row][heads * reach + head]);
    std::vector<double> sums(head_dim);
    for (uint32_t seen = first; seen < end; ++seen) {
      if (op.window != 0 && seen >= first + op.leading && seen + op.window <= row) continue;
      double score = op.scale * dot(query, keys[seen].subspan(kv_column));
      const uint32_t place = std::clamp(seen + reach, row, row + 2 * reach) - row;
      if (bias) score += (*bias)[0][head * (2 * reach + 1) + place];
      if (has_row_bias && row - seen < reach) score += by_row[row][head * reach + row - seen];
      if (op.soft_cap != 0) score = op.soft_cap * std::tanh(score / op.soft_cap);
      const double share = std::exp(score);
      const float* value = &values[seen][kv_column];
      for (uint32_t i = 0; i < head_dim; ++i) sums[i] += share * value[i];
      total += share;
    }
    std::ranges::transform(sums, &y[row][head * head_dim],
                           [&](double sum) { return static_cast<float>(sum / total); });
  };
  for (uint32_t row = tc.size.history; row < tc.rows(); ++row) {
    for (uint32_t head = 0; head < heads; ++head) attend(row, head);
  }

  const PoolId pool = tc.graph.add_pool({format, kv_heads, head_dim, {op.window, op.leading}});
  const Operand first = tc.input(keys, {});
  tc.graph.kv_write("kv_write", first, tc.input(values, {}), pool);
  std::optional<WeightId> weight;
  if (mask == Mask::window) weight = tc.add_vector(sinks);
  const auto by_distance = bias ? std::optional(tc.add_vector(*bias)) : std::nullopt;
  const Operand asked = tc.input(queries, {});
  const Operand own = has_row_bias ? tc.input(by_row, {}) : Operand{};
  tc.expect(has_row_bias ? tc.graph.attention_with_row_bias("attention", asked,
                                                            own.slice(heads * reach, heads),
                                                            own.slice(0, heads * reach), pool, op)
                         : tc.graph.attention("attention", asked, pool, op, weight, by_distance),
            [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

/// One for each size of head, from `smallest` up, in each of the cache formats.
std::vector<TestSuite::Generator> generators(std::span<const char* const> formats,
                                             uint32_t smallest, Mask mask) {
  std::vector<TestSuite::Generator> all;
  for (const char* format : formats) {
    for (uint32_t head_dim = smallest; head_dim <= 256; head_dim *= 2) {
      all.emplace_back([=](TestCase& tc) { attention_case(format, head_dim, mask, tc); });
    }
  }
  return all;
}

}  // namespace

void add_attention_suites(std::vector<TestSuite>& suites) {
  static constexpr std::array names{"f16", "f32", "q8", "q4"};
  static constexpr std::array<const char*, 4> formats{TENON_STATE_KV_F16, TENON_STATE_KV_F32,
                                                      TENON_STATE_KV_Q8, TENON_STATE_KV_Q4};
  const Size two_pages{.rows = page_tokens + 4};
  // Over a longer context, the rounding error of a correct f32 sum nears that class's tolerance.
  const SizeTarget long_context{Axis::context, 16'384};
  const SizeTarget many_heads{Axis::columns, 8192};
  for (size_t i = 0; i < formats.size(); ++i) {
    const std::span format(&formats[i], 1);
    suites.push_back({"attention",
                      names[i],
                      generators(format, 64, Mask::causal),
                      two_pages,
                      {full_step, full_batch, many_heads, long_context}});
    suites.push_back({"attention", names[i] + std::string("_head128"),
                      generators(format, 128, Mask::causal), two_pages,
                      i == 0 ? std::vector{full_step, long_context} : std::vector<SizeTarget>{}});
  }
  suites.push_back({"attention",
                    "window",
                    generators(formats, 64, Mask::window),
                    two_pages,
                    {long_step, {Axis::context, 4096}, {Axis::position, 1U << 20}},
                    "window"});
  suites.push_back({"attention",
                    "bidirectional",
                    generators(formats, 64, Mask::bidirectional),
                    two_pages,
                    {full_step, {Axis::sequences, 256}}});
  for (const auto& [name, mask] : {std::pair{"centred", Mask::centred},
                                   {"biased", Mask::biased},
                                   {"row_bias", Mask::row_bias}}) {
    suites.push_back(
        {"attention", name, generators(formats, 64, mask), two_pages, {long_step}, name});
  }
  suites.push_back({"attention",
                    "spans",
                    generators(formats, 64, Mask::spans),
                    {.rows = page_tokens + 9},
                    {full_step},
                    "spans"});
}

}  // namespace tenon::conformance
