// The CPU plugin's BF16 weights: packing loses nothing, and each kernel has the bits it promises.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "core/runtime/executor.hpp"
#include "tests/support/test_backends.hpp"

namespace tenon {
namespace {

constexpr uint32_t outputs = 70, depth = 200, block_columns = 64;

using Draw = std::function<float(std::mt19937&)>;

float normal(std::mt19937& random) { return std::normal_distribution<float>()(random); }

Draw spread_over(int lowest, int highest) {
  return [=](std::mt19937& random) {
    return std::ldexp(normal(random), std::uniform_int_distribution(lowest, highest)(random));
  };
}

/// One in `period` is from `rare`.
Draw sprinkled(const Draw& rare, uint32_t period) {
  return
      [=](std::mt19937& random) { return random() % period == 0 ? rare(random) : normal(random); };
}

/// A chain of FMAs.
float in_f32(std::span<const float> weights, const float* x, float total) {
  float sum = 0;
  for (const float weight : weights) sum = std::fma(weight, *x++, sum);
  return total + sum;
}

/// As docs/backends.md defines it, with a sum that cannot overflow.
float in_int16(std::span<const float> weights, const float* x, float total) {
  float magnitudes = 0, largest_weight = 0, largest_input = 0;
  for (size_t k = 0; k < weights.size(); ++k) {
    if (k % 2 == 0) magnitudes += std::abs(weights[k]) + std::abs(weights[k + 1]);
    largest_weight = std::max(largest_weight, std::abs(weights[k]));
    largest_input = std::max(largest_input, std::abs(x[k]));
  }
  const float bound = std::max({magnitudes, 4 * largest_weight, 0x1p-110F});
  const float unit = std::ldexp(1.0F, std::ilogb(bound) - 16);
  int64_t sum = 0;
  for (const float weight : weights)
    sum += std::llrint(weight / unit) * std::llrint(*x++ * (16000 / largest_input));
  return std::fma(static_cast<float>(sum) * unit, largest_input / 16000, total);
}

float product_of(const float* weights, const float* x, Precision precision) {
  const auto add_block = precision == Precision::f32 ? in_f32 : in_int16;
  float total = 0;
  for (uint32_t first = 0; first < depth; first += block_columns)
    total = add_block({weights + first, std::min(block_columns, depth - first)}, x + first, total);
  return total;
}

std::vector<std::string> usable_plugins() {
  std::vector<std::string> names{"cpu-baseline", "cpu-avx2"};
  if (__builtin_cpu_supports("avx512bw")) names.emplace_back("cpu-avx512");
  if (__builtin_cpu_supports("avx512vnni")) names.emplace_back("cpu-avx512-vnni");
  return names;
}

/// A matrix that is looked up and multiplied, as tied embeddings are.
class TiedMatrix {
 public:
  explicit TiedMatrix(const Draw& draw) : values_(size_t{outputs} * depth) {
    for (float& value : values_) {
      stored_.push_back(std::bit_cast<uint32_t>(draw(random_)) >> 16);
      value = std::bit_cast<float>(uint32_t{stored_.back()} << 16);
    }
  }

  void check(const std::string& plugin, Precision precision, uint32_t rows, const Draw& input) {
    SCOPED_TRACE(fmt::format("{} in {}, {} rows", plugin, name_of(precision), rows));
    Graph graph;
    const auto read = [this](size_t row, std::span<std::byte> out) {
      std::memcpy(out.data(), &stored_[row * depth], out.size());
    };
    const WeightId weight = graph.add_weight({"tied", find_encoding("bf16"), outputs, depth, read});
    const Operand x = graph.add_input(depth);
    const ValueId y = graph.linear("linear", x, Affine{weight}).value;
    const ValueId looked_up = graph.embed("embed", weight, {TENON_EMBED_BY_POSITION}).value;
    graph.keep(y);
    graph.keep(looked_up);
    const tenon_limits limits{sizeof(tenon_limits), rows, 1, 1, rows, c_name_of(precision)};
    Placement placement = place(graph, testing::only_on(testing::load_backend(plugin)), limits);
    EXPECT_EQ(placement.nodes.front().precision, precision);
    Executor executor(Program("test", std::move(graph)), std::move(placement), limits);

    std::vector<float> inputs(size_t{rows} * depth);
    std::ranges::generate(inputs, [&] { return input(random_); });
    std::ranges::copy(inputs, executor.host_value(x.value).begin());
    const std::vector<TokenId> tokens(rows);
    const std::vector<uint32_t> pages(pages_for(rows));
    const Chunk chunk{tokens, 0, in_all_groups(pages)};
    executor.wait(executor.submit(0, {{&chunk, 1}}));

    EXPECT_TRUE(
        std::ranges::equal(std::as_bytes(executor.host_value(looked_up).first(inputs.size())),
                           std::as_bytes(std::span(values_).first(inputs.size()))));
    size_t wrong = 0;
    for (size_t i = 0; i < size_t{rows} * outputs; ++i) {
      const float* row = &inputs[i / outputs * depth];
      if (executor.host_value(y)[i] != product_of(&values_[i % outputs * depth], row, precision))
        ++wrong;
    }
    EXPECT_EQ(wrong, 0);
  }

 private:
  std::mt19937 random_{1};
  std::vector<uint16_t> stored_;
  std::vector<float> values_;
};

void check_everywhere(const Draw& weights, const Draw& inputs = normal) {
  TiedMatrix matrix(weights);
  for (const std::string& plugin : usable_plugins()) {
    for (const Precision precision : {Precision::bf16, Precision::f32}) {
      for (const uint32_t rows : {1U, 7U, outputs}) matrix.check(plugin, precision, rows, inputs);
    }
  }
}

TEST(CpuBf16, TrainedWeights) { check_everywhere(normal); }

TEST(CpuBf16, BlocksWithFewEscapesAndWithTooMany) {
  for (const uint32_t period : {30, 100, 400})
    check_everywhere(sprinkled(spread_over(-60, -30), period));
}

TEST(CpuBf16, OutliersAndPrunedWeights) {
  check_everywhere(sprinkled(spread_over(4, 30), 3000));
  check_everywhere(sprinkled([](std::mt19937&) { return 0.0F; }, 2));
}

TEST(CpuBf16, WeightsOfEverySize) { check_everywhere(spread_over(-140, 100)); }

TEST(CpuBf16, TinyWeights) { check_everywhere(spread_over(-130, -105), spread_over(20, 22)); }

TEST(CpuBf16, NoSumOverflows) {
  const Draw ones = [](std::mt19937&) { return 1.0F; };
  check_everywhere([](std::mt19937&) { return 0x1.fep0F; }, ones);
  check_everywhere([](std::mt19937& random) { return random() % 24 == 0 ? 0x1.fep0F : 0; }, ones);
}

}  // namespace
}  // namespace tenon
