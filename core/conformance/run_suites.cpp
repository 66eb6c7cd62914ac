// The known answers of the ops on the runs of a row, and of a matmul for each run.

#include <array>
#include <cmath>
#include <numeric>

#include "core/conformance/test_case.hpp"

namespace tenon::conformance {
namespace {

constexpr uint32_t run_count = 4;

void concat_case(TestCase& tc) {
  const uint32_t wide = tc.size.columns / run_count;
  const FloatMatrix a = tc.draw(run_count * wide);
  const FloatMatrix b = tc.draw(run_count * 3);
  const Operand first = tc.input(a, {});
  tc.expect(tc.graph.concat("concat", {first, tc.input(b, {})}, run_count),
            [&](uint32_t row, uint32_t i) {
              const uint32_t run = i / (wide + 3);
              const uint32_t at = i % (wide + 3);
              return at < wide ? a[row][run * wide + at] : b[row][run * 3 + at - wide];
            });
}

void sum_case(TestCase& tc) {
  const uint32_t width = tc.size.columns / run_count;
  FloatMatrix x = tc.draw(run_count * width);
  for (float& element : x.values) element += 1;
  tc.expect(tc.graph.sum("sum", tc.input(x, {}), {width}), [&](uint32_t row, uint32_t run) {
    const auto own = x[row].subspan(run * width, width);
    return std::accumulate(own.begin(), own.end(), 0.0);
  });
}

/// The logits are a sum of a term for the run and one for the column. So every run has the same
/// softmax, and one Sinkhorn iteration makes all elements equal.
void softmax_case(uint32_t iterations, TestCase& tc) {
  const FloatMatrix terms = tc.draw(2 * run_count);
  const FloatMatrix x = tabulate(tc.rows(), run_count * run_count, [&](uint32_t row, uint32_t i) {
    return terms[row][i % run_count] + terms[row][run_count + i / run_count];
  });
  tc.expect(tc.graph.softmax("softmax", tc.input(x, {}), {run_count, iterations}),
            [&](uint32_t row, uint32_t i) {
              double total = 0;
              for (const float term : terms[row].first(run_count))
                total += std::exp(double{term} - terms[row][i % run_count]);
              return 1 / (iterations == 0 ? total : run_count);
            });
}

void mix_case(TestCase& tc) {
  const uint32_t width = tc.size.columns / 2;
  const FloatMatrix x = tc.draw(2 * width);
  const FloatMatrix weights = tc.draw(2 * 3);
  const Operand first = tc.input(x, {});
  tc.expect(tc.graph.mix("mix", first, tc.input(weights, {}), {2}), [&](uint32_t row, uint32_t i) {
    return double{weights[row][i / width]} * x[row][i % width] +
           double{weights[row][3 + i / width]} * x[row][width + i % width];
  });
}

/// The heads take turns among two matrices.
void head_linear_case(const Encoding& encoding, TestCase& tc) {
  const uint32_t columns = whole_blocks(tc.size.columns, encoding);
  const uint32_t outputs = tc.size.outputs;
  const std::array matrices{tc.draw_matrix(encoding, outputs, columns),
                            tc.draw_matrix(encoding, outputs, columns)};
  const FloatMatrix x = tc.draw_distinct(columns);
  const std::array products{product(x, matrices[0]), product(x, matrices[1])};
  std::vector<Affine> heads;
  heads.reserve(tc.size.experts);
  for (uint32_t head = 0; head < tc.size.experts; ++head)
    heads.push_back({tc.graph.add_weight(matrices[tile_index(head, 2)].tensor)});
  const auto source = [&](uint32_t row, uint32_t head) { return tile_index(row + head, x.rows); };
  const FloatMatrix all = tabulate(tc.rows(), tc.size.experts * columns, [&](auto row, auto i) {
    return x[source(row, i / columns)][i % columns];
  });
  tc.expect(tc.graph.linear_by_head("linear", tc.input(all, {}), heads), [&](auto row, auto i) {
    return products[tile_index(i / outputs, 2)][source(row, i / outputs)][i % outputs];
  });
}

}  // namespace

void add_run_suites(std::vector<TestSuite>& suites) {
  suites.push_back({"concat", "heads", {concat_case}, {}, {long_step, wide_input}});
  suites.push_back({"sum", "f32", {sum_case}, {}, {long_step, wide_input}});
  suites.push_back(
      {"softmax", "runs", {[](TestCase& tc) { softmax_case(0, tc); }}, {}, {long_step}});
  suites.push_back({"softmax", "sinkhorn", {[](TestCase& tc) { softmax_case(2, tc); }}, {}});
  suites.push_back({"mix", "f32", {mix_case}, {}, {long_step, wide_input}});
  for (const char* name : {"q8_0", "f16"}) {
    suites.push_back({"linear",
                      std::string("heads_") + name,
                      {[=](TestCase& tc) { head_linear_case(*find_encoding(name), tc); }},
                      {.rows = 6, .columns = 128, .outputs = 64},
                      {full_step, {Axis::experts, 128}},
                      "heads",
                      64});
  }
}

}  // namespace tenon::conformance
