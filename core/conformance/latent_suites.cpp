// The known answers of latent attention, the indexer and the compressor. They also cover
// latent_write, which has no output of its own.

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/conformance/test_case.hpp"

namespace tenon::conformance {
namespace {

constexpr uint32_t latent_dim = 48;
constexpr uint32_t latent_value_dim = 32;

PoolId write_entries(TestCase& tc, const char* format, const FloatMatrix& entries,
                     uint32_t stride) {
  const PoolId pool = tc.graph.add_pool(
      {.format = format, .heads = 1, .head_dim = entries.columns, .stride = stride});
  tc.graph.latent_write("latent_write", tc.input(entries, {}), pool);
  tc.caches_history = true;
  return pool;
}

/// With a stride of 2, a row has sinks, and selects its first and its last entry.
void latent_attention_case(const char* format, uint32_t stride, TestCase& tc) {
  const uint32_t heads = std::max(tc.size.columns / 64, 1U);
  const bool is_sparse = stride > 1;
  FloatMatrix entries = tc.draw(latent_dim);
  for (float& x : entries.values) x = std::round(x * 64) / 64;  // f16 holds these.
  const FloatMatrix queries = tc.draw(heads * latent_dim);
  const FloatMatrix selection = tabulate(tc.rows(), 2, [&](uint32_t row, uint32_t rank) {
    const uint32_t count = (tc.offset_of(row) + 1) / stride;
    return rank < count ? static_cast<float>(rank * (count - 1)) : -1;
  });

  FloatMatrix y(tc.rows(), heads * latent_value_dim);
  FloatMatrix log_sum_exp(tc.rows(), heads);
  for (uint32_t item = 0; item < tc.rows() * heads; ++item) {
    const uint32_t row = item / heads;
    const uint32_t head = item % heads;
    if (tc.offset_of(row) < tc.size.history) continue;
    const uint32_t count = (tc.offset_of(row) + 1) / stride;
    double total = is_sparse ? 1 : 0;
    std::vector<double> sums(latent_value_dim);
    for (uint32_t i = 0; i < count; ++i) {
      if (is_sparse && i != 0 && i != count - 1) continue;
      const auto entry = entries[row - tc.offset_of(row) + (i + 1) * stride - 1];
      const double weight = std::exp(dot(entry, queries[row].subspan(head * latent_dim)) / 8);
      for (uint32_t d = 0; d < latent_value_dim; ++d) sums[d] += weight * entry[d];
      total += weight;
    }
    for (uint32_t d = 0; d < latent_value_dim; ++d)
      y[row][head * latent_value_dim + d] = static_cast<float>(sums[d] / total);
    log_sum_exp[row][head] = static_cast<float>(std::log(total));
  }

  const PoolId pool = write_entries(tc, format, entries, stride);
  LatentInputs inputs;
  if (is_sparse) inputs = {tc.input(selection, {}), {}, tc.graph.add_constant(0, heads)};
  const LatentResult result =
      tc.graph.latent_attention("latent_attention", tc.input(queries, {}), pool,
                                {.heads = heads,
                                 .value_dim = latent_value_dim,
                                 .scale = 0.125F,
                                 .block = is_sparse ? 1U : 0U},
                                inputs);
  tc.expect(result.y, [&](uint32_t row, uint32_t i) { return y[row][i]; });
  tc.expect(result.log_sum_exp, [&](uint32_t row, uint32_t i) { return log_sum_exp[row][i]; });
}

/// Entry i is (i / 128, i % 128). The first head matches it by i, the second likewise but with a
/// weight of -2 in odd rows, and the third by -i, which counts as 0. So even rows select their
/// latest entries, and odd rows their earliest.
void indexer_case(const char* format, TestCase& tc) {
  constexpr uint32_t top_k = 5;
  constexpr uint32_t dim = 32;
  const FloatMatrix entries = tabulate(tc.rows(), dim, [&](uint32_t row, uint32_t i) {
    return i == 0 ? tc.offset_of(row) / 128 : i == dim - 1 ? tc.offset_of(row) % 128 : 0;
  });
  const FloatMatrix queries = tabulate(tc.rows(), 3 * dim, [&](uint32_t, uint32_t i) {
    return (i % dim == 0 ? 128 : 1) * (i / dim == 2 ? -1 : 1);
  });
  const FloatMatrix weights = tabulate(tc.rows(), 3, [&](uint32_t row, uint32_t head) {
    return head == 1 ? -2.0 * (row % 2) : 1.0 + head;
  });
  const PoolId pool = write_entries(tc, format, entries, 1);
  const Operand first = tc.input(queries, {});
  tc.expect(tc.graph.indexer("indexer", first, tc.input(weights, {}), pool, {top_k}),
            [&](uint32_t row, uint32_t rank) {
              if (tc.offset_of(row) < tc.size.history) return 0.0;
              const uint32_t count = tc.offset_of(row) + 1;
              const uint32_t skipped = row % 2 == 0 && count > top_k ? count - top_k : 0;
              return rank < count ? static_cast<double>(skipped + rank) : -1;
            });
}

void compress_case(uint32_t overlaps, TestCase& tc) {
  constexpr uint32_t stride = 3;
  const uint32_t columns = tc.size.columns;
  const uint32_t width = columns / (1 + overlaps);
  const FloatMatrix values = tc.draw(columns);
  const FloatMatrix gates = tc.draw(columns);
  const FloatMatrix bias = tc.draw_vector(stride * columns, 0);
  const Operand first = tc.input(values, {});
  const Operand pooled = tc.graph.compress("compress", first, tc.input(gates, {}),
                                           tc.add_vector(bias), {stride, overlaps});
  tc.expect(pooled, [&](uint32_t row, uint32_t i) {
    const uint32_t offset = tc.offset_of(row);
    double sum = 0;
    double total = 0;
    for (uint32_t age = 0; age <= std::min(offset, offset % stride + overlaps * stride); ++age) {
      const uint32_t column = i + (age <= offset % stride ? overlaps * width : 0);
      const double weight = std::exp(double{gates[row - age][column]} +
                                     bias[0][(offset - age) % stride * columns + column]);
      sum += weight * values[row - age][column];
      total += weight;
    }
    return sum / total;
  });
}

}  // namespace

void add_latent_suites(std::vector<TestSuite>& suites) {
  const Size two_pages{.rows = page_tokens + 1, .columns = 128};
  const std::vector<SizeTarget> targets{full_step, {Axis::sequences, 256}, {Axis::context, 4096}};
  for (const auto& [name, stride] : {std::pair{"dense", 1U}, std::pair{"sparse", 2U}}) {
    std::vector<TestSuite::Generator> generators;
    for (const char* format : {TENON_STATE_LATENT_F16, TENON_STATE_LATENT_F32}) {
      generators.emplace_back(
          [format, each = stride](TestCase& tc) { latent_attention_case(format, each, tc); });
    }
    suites.push_back({"latent_attention", name, generators, two_pages, targets, name, 64});
  }
  suites.push_back({"indexer",
                    "weighted",
                    {[](TestCase& tc) { indexer_case(TENON_STATE_LATENT_F16, tc); },
                     [](TestCase& tc) { indexer_case(TENON_STATE_LATENT_F32, tc); }},
                    two_pages,
                    targets});
  suites.push_back({"compress", "plain", {[](TestCase& tc) { compress_case(0, tc); }}, two_pages});
  suites.push_back({"compress",
                    "overlapping",
                    {[](TestCase& tc) { compress_case(1, tc); }},
                    two_pages,
                    targets});
}

}  // namespace tenon::conformance
