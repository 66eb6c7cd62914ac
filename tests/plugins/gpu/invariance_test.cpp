// The tensor-core kernels give one answer, whatever the planner chooses for a step and a GPU. Each
// test also names the paths that it must have taken.

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "core/conformance/compare.hpp"
#include "core/conformance/generators.hpp"
#include "tests/plugins/gpu/emulated_gpu.hpp"
#include "tests/support/test_backends.hpp"

namespace tenon::testing {
namespace {

using conformance::Scenario;
using conformance::Schedule;
using conformance::Values;
using Paths = std::set<std::string>;

void add_matmul_paths(const KernelLaunch& launch, Paths& paths) {
  const gpu::MatmulArguments& matmul = *launch.matmul();
  const auto add = [&](const std::string& path) { paths.insert(launch.name() + ", " + path); };
  if (matmul.is_gated != 0) add("gated");
  if (matmul.items.top_k_ids.first.address != 0) {
    return add(matmul.sorted.items.address != 0 ? "sorted experts" : "experts");
  }
  if (launch.is("Gemv")) return add(matmul.block_outputs < gpu::strip_rows ? "halves" : "strips");
  add(launch.launch.grid.z > 1 ? "split-K" : "whole K");
  if (matmul.tile_items == 16) add("tiles of 16");
  const uint32_t items =
      std::min(word_of(matmul.items.step, gpu::step_row_count), matmul.tile_items);
  if (launch.is("Wgmma")) add(fmt::format("{} wide", std::max(std::bit_ceil(items), 32U)));
}

void add_attention_paths(const KernelLaunch& launch, Paths& paths) {
  const gpu::Step step = launch.attention()->step;
  const uint32_t list =
      word_of(step, word_of(step, gpu::step_work_lists_at) + launch.attention()->work_list);
  for (uint32_t i = 0; i < word_of(step, list + gpu::work_count); ++i) {
    const auto word = [&](uint32_t index) {
      return word_of(step, list + gpu::work_items + i * gpu::work_words + index);
    };
    const gpu::Work work{word(0), word(1), word(2), word(3), word(4)};
    const uint32_t position =
        word_of(step, gpu::step_header_words + work.first_row * gpu::row_words + gpu::row_position);
    const std::string path = launch.name() + (work.parts > 1 ? ", split" : ", unsplit");
    paths.insert(path);
    if (work.rows > 1) paths.insert(path + " rows");
    if (position / page_tokens / work.parts > gpu::listed_pages) paths.insert(path + " long");
  }
}

class Invariance : public EmulatedGpu {
 protected:
  struct Gpu {
    int sm;
    int processors;
  };

  Invariance() {
    watch([this](const KernelLaunch& launch) {
      if (launch.mma_matmul() != nullptr) add_matmul_paths(launch, paths);
      if (launch.attention() != nullptr) add_attention_paths(launch, paths);
    });
  }

  /// The first schedule must compute every row that the others do. Returns its results.
  Values expect_one_answer(const Scenario& s, const std::vector<Schedule>& schedules,
                           std::initializer_list<Gpu> gpus) {
    const tenon_limits limits = limits_for(s, schedules.front());
    Values expected;
    for (const auto [sm, processors] : gpus) {
      const bool is_first = expected.empty();
      machine.settings.sm = sm;
      machine.settings.processors = processors;
      conformance::Harness harness(s.graph, limits, start(cuda, cuda_sm90.options));
      harness.load(s.graph.weights());
      for (const Schedule& schedule : schedules) {
        const Values actual = harness.run(s, schedule);
        if (expected.empty()) expected = actual;
        EXPECT_NO_THROW(expect_same_bits(s, schedule, actual, expected))
            << "sm " << sm << " with " << processors << " multiprocessors, in a step of "
            << schedule.steps.back().back().rows;
      }
      if (!is_first) continue;
      conformance::Harness oracle(s.graph, limits, {load_backend("reference", 2)});
      oracle.load(s.graph.weights());
      EXPECT_NO_THROW(expect_accurate(s, harness, expected, oracle.run(s, schedules.front())));
    }
    return expected;
  }

  /// All the rows of the one sequence, and then a step of each size from among them.
  static std::vector<Schedule> steps_of(const Scenario& s, std::initializer_list<uint32_t> sizes) {
    std::vector schedules{in_one_step(s)};
    for (const uint32_t rows : sizes) {
      schedules.emplace_back(in_one_step(s)).steps = {{{0, (s.rows() - rows) / 2, rows}}};
    }
    return schedules;
  }

  void expect_paths(const std::string& kernel, std::initializer_list<const char*> wanted) const {
    for (const char* path : wanted) {
      EXPECT_TRUE(paths.contains(kernel + ", " + path))
          << kernel << ", " << path << " is not among " << ::testing::PrintToString(paths);
    }
  }

  Paths paths;
  conformance::Random random{1, "invariance"};
};

struct Kernels {
  const char* encoding;
  const char* gemv;
  std::vector<std::string> gemms;
};

std::ostream& operator<<(std::ostream& out, const Kernels& kernels) {
  return out << kernels.encoding;
}

class MatmulInvariance : public Invariance, public ::testing::WithParamInterface<Kernels> {
 protected:
  Affine matrix(Scenario& s, uint32_t rows, uint32_t columns) {
    return {conformance::matrix(s, encoding, rows, columns, conformance::Fill::product, random)};
  }

  const Encoding& encoding = *find_encoding(GetParam().encoding);
};

/// Nine panels make segments of two lengths.
TEST_P(MatmulInvariance, Dense) {
  constexpr uint32_t columns = 9 * gpu::panel_columns;
  Scenario s({{70, 0}});
  const Operand x = input(s, conformance::Shape::plain, columns, random);
  s.keep(s.graph.linear("linear", x, matrix(s, 40, columns)));
  expect_one_answer(s, steps_of(s, {1, 8, 13, 40}),
                    {{80, 1}, {90, 1}, {90, 4}, {80, 132}, {90, 132}});
  expect_paths(GetParam().gemv, {"strips", "halves"});
  for (const std::string& gemm : GetParam().gemms) {
    expect_paths(gemm, {"whole K", "split-K", "tiles of 16"});
    if (gemm.starts_with("Wgmma")) expect_paths(gemm, {"32 wide", "64 wide", "128 wide"});
  }
}

TEST_P(MatmulInvariance, Gated) {
  constexpr uint32_t columns = 2 * gpu::panel_columns, width = gpu::panel_columns;
  Scenario s({{100, 0}});
  s.is_fused = true;
  const Operand x = input(s, conformance::Shape::plain, columns, random);
  const std::vector<Operand> inward = s.graph.linear(
      "gate_up", x, std::array{matrix(s, width, columns), matrix(s, width, columns)});
  const Operand hidden = s.graph.activation("act", inward[0], inward[1], {TENON_ACTIVATION_SILU});
  s.keep(s.graph.linear("down", hidden, matrix(s, 32, width)));
  expect_one_answer(s, steps_of(s, {3, 13, 35}), {{90, 1}, {80, 8}, {90, 8}});
  expect_paths(GetParam().gemv, {"gated"});
  for (const std::string& gemm : GetParam().gemms) expect_paths(gemm, {"gated", "split-K"});
}

TEST_P(MatmulInvariance, Experts) {
  constexpr uint32_t size = gpu::panel_columns, count = 3;
  Scenario s({{35, 0}});
  std::array<Expert, count> experts;
  for (Expert& each : experts) each = expert(s, encoding, encoding, size, size, random);
  const Operand x = input(s, conformance::Shape::plain, size, random);
  const Operand chosen = s.input(draw_choices(s.rows(), 2, count, random), {});
  s.keep(s.graph.moe_experts("experts", x, chosen, experts, {{TENON_ACTIVATION_SILU}}));
  expect_one_answer(s, steps_of(s, {1, 7}), {{80, 4}, {90, 4}});
  expect_paths(GetParam().gemv, {"experts", "sorted experts"});
  for (const std::string& gemm : GetParam().gemms) expect_paths(gemm, {"sorted experts"});
}

INSTANTIATE_TEST_SUITE_P(
    , MatmulInvariance,
    ::testing::Values(Kernels{"q4_k", "MmaGemvInt8", {"MmaGemmInt8"}},
                      Kernels{"q6_k", "MmaGemvInt8", {"MmaGemmInt8"}},
                      Kernels{"bf16", "MmaGemvBf16", {"MmaGemmBf16", "WgmmaGemmBf16"}},
                      Kernels{"f16", "MmaGemvBf16", {"MmaGemmBf16"}}),
    ::testing::PrintToStringParamName());

class AttentionInvariance : public Invariance {
 protected:
  static constexpr uint32_t last_rows = 6, kv_heads = 2;

  /// Only the last rows attend. Those before them are in the cache.
  Scenario attention(uint32_t history, uint32_t dims) {
    Scenario s({{history + last_rows, last_rows}});
    const auto draw = [&](uint32_t heads, conformance::Shape shape) {
      return input(s, shape, kv_heads * heads * dims, random);
    };
    const PoolId pool = s.graph.add_pool({TENON_STATE_KV_F16, kv_heads, dims});
    const Operand keys = draw(1, conformance::Shape::plain);
    values = draw(1, conformance::Shape::plain);
    s.graph.kv_write("kv_write", keys, values, pool);
    result = s.graph.attention("attention", draw(2, conformance::Shape::outputs), pool,
                               {2 * kv_heads, 0, 1 / std::sqrt(static_cast<float>(dims))});
    s.keep(result);
    return s;
  }

  /// The last rows in one step, and one at a time.
  static std::vector<Schedule> together_and_apart(const Scenario& s) {
    const uint32_t history = s.rows() - last_rows;
    Schedule together = in_one_step(s);
    together.steps = {{{0, 0, history}}};
    together.cache_only_steps = 1;
    Schedule apart = together;
    together.steps.push_back({{0, history, last_rows}});
    for (uint32_t row = history; row < s.rows(); ++row) apart.steps.push_back({{0, row, 1}});
    return {together, apart};
  }

  Operand values;
  Operand result;
};

TEST_F(AttentionInvariance, SplitAndUnsplit) {
  for (const uint32_t dims : {64, 128, 256}) {
    const Scenario s = attention((gpu::kv_splits + 2) * page_tokens - 3, dims);
    expect_one_answer(s, together_and_apart(s), {{80, 1}, {90, 5}, {90, 132}});
    expect_paths(fmt::format("MmaAttention{}", dims), {"split", "split rows", "unsplit rows"});
  }
}

TEST_F(AttentionInvariance, MorePagesThanABlockListsAtOnce) {
  const Scenario s = attention((gpu::listed_pages + 2) * page_tokens, 64);
  expect_one_answer(s, together_and_apart(s), {{90, 1}, {80, 132}});
  expect_paths("MmaAttention64", {"unsplit long", "split"});
}

/// An mma multiplies a hidden value too, by a weight of zero.
TEST_F(AttentionInvariance, EarlierRowsOfAStepDoNotSeeALaterNan) {
  constexpr uint32_t history = 8 * page_tokens + 5, spoiled = history + 3, column = 7, dims = 64;
  Scenario s = attention(history, dims);
  const auto clean = expect_one_answer(s, together_and_apart(s), {{90, 1}}).at(result.value);
  s.inputs.at(values.value)[spoiled][column] = NAN;
  s.spreads_nan = true;
  const auto actual =
      expect_one_answer(s, together_and_apart(s), {{90, 1}, {80, 132}}).at(result.value);
  for (uint32_t row = history; row < s.rows(); ++row) {
    EXPECT_EQ(same_bits(actual[row], clean[row]), row < spoiled) << row;
    EXPECT_EQ(std::isnan(actual[row][column]), row >= spoiled) << row;
  }
  expect_paths("MmaAttention64", {"split rows", "unsplit rows"});
}

}  // namespace
}  // namespace tenon::testing
