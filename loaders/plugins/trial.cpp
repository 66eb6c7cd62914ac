#include "loaders/plugins/trial.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>

#include "core/conformance/weights.hpp"
#include "core/runtime/executor.hpp"
#include "core/support/error.hpp"
#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds trial_time{200};
constexpr size_t least_rounds = 16;
constexpr double least_gain = 1.02;
constexpr double most_spread = 1.25;  ///< Between the quartiles of a ratio.

constexpr uint32_t columns = 2048;
constexpr uint32_t prefill_rows = 264;

struct Quartiles {
  double lower;
  double median;
  double upper;
};

/// Of the ratio within a round, which cancels slow changes in the machine's speed.
Quartiles speedup_of(const std::vector<double>& seconds, const std::vector<double>& others) {
  std::vector<double> ratios(seconds.size());
  std::ranges::transform(others, seconds, ratios.begin(), std::divides());
  std::ranges::sort(ratios);
  return {ratios[ratios.size() / 4], ratios[ratios.size() / 2], ratios[ratios.size() * 3 / 4]};
}

/// Matmuls on one input. In decode, the entrants' weights together overflow the CPU's caches.
Graph make_graph(Phase phase, uint32_t threads) {
  Graph graph;
  conformance::Random random(0, "trial");
  const Operand x = graph.add_input(columns);
  const auto add = [&](const char* encoding, uint32_t rows, size_t total_bytes) {
    const Tensor matrix = conformance::repeat_rows(
        make_weight(*find_encoding(encoding), 7, columns, conformance::Fill::product, random)
            .tensor,
        rows);
    for (size_t bytes = 0; bytes < total_bytes; bytes += matrix.bytes())
      graph.keep(graph.linear("linear", x, Affine{graph.add_weight(matrix)}).value);
  };
  if (phase == Phase::decode) {
    add("q4_k", 4096, std::clamp(size_t{threads} * 16, size_t{32}, size_t{128}) << 20);
  } else {
    add("q4_k", 256 * threads, 1);
    add("bf16", 64 * threads, 1);
  }
  return graph;
}

class Entrant {
 public:
  Entrant(const Graph& graph, const std::shared_ptr<Backend>& backend, uint32_t rows)
      : tokens_(rows),
        limits_{sizeof(tenon_limits), rows, 1, 1, rows},
        executor_(Program("trial", graph), place(graph, {.candidates = {{{backend}}}}, limits_),
                  limits_) {
    conformance::Random random(0, "trial's input");
    for (float& element : rows_of(graph.nodes().front().inputs.front().value))
      element = 2 * random.unit() - 1;
    time_step();
  }

  double time_step() {
    const std::vector<uint32_t> pages(pages_for(limits_.rows));
    const Chunk chunk{tokens_, 0, in_all_groups(pages)};
    const Clock::time_point start = Clock::now();
    executor_.wait(executor_.submit(0, {{&chunk, 1}}));
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  bool has_bits_of(const Entrant& other) const {
    return std::ranges::all_of(executor_.graph().nodes(), [&](const Node& node) {
      const ValueId y = node.outputs.front().value;
      return std::ranges::equal(std::as_bytes(rows_of(y)), std::as_bytes(other.rows_of(y)));
    });
  }

 private:
  std::span<float> rows_of(ValueId value) const {
    const size_t width = executor_.graph().values()[value].columns;
    return executor_.host_value(value).first(limits_.rows * width);
  }

  std::vector<TokenId> tokens_;
  tenon_limits limits_;
  Executor executor_;
};

void expect_ample_memory(const Graph& graph, size_t copies) {
  uint64_t bytes = 0;
  for (const auto& weight : graph.weights()) bytes += copies * weight.bytes();
  if (bytes > system_memory().available / 4)
    fail(ErrorKind::out_of_memory, "it would take {} MiB", bytes >> 20);
}

}  // namespace

TrialResult judge_times(std::span<const std::vector<double>> seconds) {
  TrialResult result{TrialResult::Kind::timed};
  double best = 1;
  double worst = 1;
  for (size_t i = 1; i < seconds.size(); ++i) {
    const auto [lower, median, upper] = speedup_of(seconds[i], seconds[0]);
    if (upper > most_spread * lower) return {TrialResult::Kind::noisy};
    worst = std::min(worst, median);
    if (lower > 1 && median >= least_gain && median > best) {
      best = median;
      result.winner = i;
    }
  }
  result.speedup = best / worst;
  return result;
}

TrialResult run_trial(std::span<const std::shared_ptr<Backend>> backends, Phase phase,
                      size_t plainest) {
  const Graph graph = make_graph(phase, backends.front()->threads().size());
  expect_ample_memory(graph, backends.size());
  std::deque<Entrant> entrants;
  for (const std::shared_ptr<Backend>& backend : backends)
    entrants.emplace_back(graph, backend, phase == Phase::decode ? 1 : prefill_rows);
  for (const Entrant& entrant : entrants) {
    if (!entrant.has_bits_of(entrants[plainest])) return {TrialResult::Kind::other_bits, plainest};
  }

  std::vector<std::vector<double>> seconds(entrants.size());
  const Clock::time_point end = Clock::now() + trial_time;
  while (seconds.front().size() < least_rounds || Clock::now() < end) {
    for (size_t i = 0; i < entrants.size(); ++i) seconds[i].push_back(entrants[i].time_step());
  }
  return judge_times(seconds);
}

}  // namespace tenon
