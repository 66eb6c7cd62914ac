// Times single kernels of any backend, through the plugin ABI.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include "core/conformance/random.hpp"
#include "core/runtime/executor.hpp"
#include "core/runtime/topology.hpp"
#include "core/support/error.hpp"
#include "tests/benchmarks/kernel_workloads.hpp"

namespace tenon::benchmarks {
namespace {

/// A workload on a device, with random inputs and a full cache.
class Runner {
 public:
  Runner(Workload work, const std::shared_ptr<Backend>& backend)
      : work_(std::move(work)),
        tokens_(std::max(work_.rows, page_tokens)),
        pages_(pages_for(work_.position + work_.rows)),
        executor_(Program("kernel", work_.graph),
                  place(work_.graph, {.candidates = {{{backend}}}}, limits()), limits()) {
    std::iota(pages_.begin(), pages_.end(), 0);
    if (!work_.graph.pools().empty()) executor_.reserve_pages(0, pages_.size());

    // A page is filled as if it began a sequence, which spares the attention to all before it.
    for (const uint32_t& page : std::span(pages_).first(pages_for(work_.position))) {
      draw_inputs(page_tokens);
      run(page_tokens, 0, {&page, 1});
    }
    draw_inputs(work_.rows);
    step();
    check_outputs();
  }

  const Workload& work() const { return work_; }
  void step() { run(work_.rows, work_.position, pages_); }

 private:
  tenon_limits limits() const {
    const auto rows = static_cast<uint32_t>(tokens_.size());
    return {sizeof(tenon_limits), rows, 1, 1, work_.position + rows};
  }

  void run(uint32_t rows, uint32_t position, std::span<const uint32_t> pages) {
    const Chunk chunk{std::span(tokens_).first(rows), position, in_all_groups(pages)};
    executor_.wait(executor_.submit(0, {{&chunk, 1}}));
  }

  std::span<float> rows_of(ValueId value, uint32_t rows) const {
    return executor_.host_value(value).first(size_t{rows} * work_.graph.values()[value].columns);
  }

  void draw_inputs(uint32_t rows) {
    for (ValueId value = 0; value < work_.graph.values().size(); ++value) {
      if (!work_.graph.values()[value].is_input) continue;
      for (float& element : rows_of(value, rows)) element = 4 * random_.unit() - 2;
    }
  }

  /// Infinities and denormals would change the speed of some kernels.
  void check_outputs() const {
    const auto results = rows_of(work_.graph.nodes().back().outputs.front().value, work_.rows);
    const double energy = std::inner_product(results.begin(), results.end(), results.begin(), 0.0);
    if (!std::isfinite(energy) || energy < 1e-6) {
      fail(ErrorKind::internal, "the squares of the results add up to {}", energy);
    }
  }

  Workload work_;
  std::vector<TokenId> tokens_;
  std::vector<uint32_t> pages_;
  conformance::Random random_{0, "inputs"};
  Executor executor_;
};

/// The library calls a benchmark several times, so the latest one stays loaded.
class Suite {
 public:
  explicit Suite(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  void add(const std::string& name, const std::function<Workload()>& make) {
    const auto body = [this, name, make](benchmark::State& state) {
      try {
        if (loaded_ != name) runner_.reset();
        if (!runner_) runner_.emplace(make(), backend_);
        loaded_ = name;
        time(*runner_, state);
      } catch (const Error& error) {
        state.SkipWithError(error.what());
      }
    };
    benchmark::RegisterBenchmark(name.c_str(), body)->UseRealTime()->Unit(benchmark::kMillisecond);
  }

 private:
  static void time(Runner& runner, benchmark::State& state) {
    while (state.KeepRunning()) runner.step();
    constexpr auto rate = benchmark::Counter::kIsIterationInvariantRate;
    state.counters["bytes"] = {runner.work().bytes, rate};
    state.counters["multiply_adds"] = {runner.work().multiply_adds, rate};
  }

  std::shared_ptr<Backend> backend_;
  std::string loaded_;
  std::optional<Runner> runner_;
};

/// The feed-forward widths of Qwen3-0.6B and Qwen3-4B.
void add_products(Suite& suite) {
  for (const Encoding& encoding : known_encodings()) {
    for (const auto& widths : {std::pair(1024U, 3072U), std::pair(2560U, 9728U)}) {
      for (const uint32_t rows : {1, 8, 512}) {
        suite.add(fmt::format("linear/{}/{}x{}/rows:{}", encoding.name, widths.first, widths.second,
                              rows),
                  [=] { return linear_workload(encoding, widths.first, widths.second, rows); });
      }
    }
  }
}

/// The heads of Qwen3-0.6B, Qwen3-30B-A3B and Qwen3.5-0.8B.
void add_attention(Suite& suite) {
  for (const AttentionShape shape : {AttentionShape{16, 8, 128}, {32, 4, 128}, {8, 2, 256}}) {
    const auto add = [&](uint32_t depth, uint32_t rows) {
      suite.add(fmt::format("attention/{}x{}x{}/depth:{}/rows:{}", shape.heads, shape.kv_heads,
                            shape.head_dim, depth, rows),
                [=] { return attention_workload(shape, depth, rows); });
    };
    add(512, 1);
    add(4096, 1);
    add(0, 512);
    add(3584, 512);
  }
}

uint32_t parse_threads(std::string_view text) {
  uint32_t threads = 0;
  if (std::from_chars(text.begin(), text.end(), threads).ptr != text.end() || threads == 0) {
    fail(ErrorKind::invalid_argument, "THREADS must be a positive integer, not '{}'", text);
  }
  return threads;
}

std::shared_ptr<Backend> load_backend(const char* path, uint32_t threads) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, TENON_BACKEND_ENTRY) : nullptr;
  if (entry == nullptr) fail(ErrorKind::not_found, "{}", dlerror());
  return std::make_shared<Backend>(*reinterpret_cast<const tenon_backend* (*)()>(entry)(),
                                   std::make_shared<ThreadPool>(threads), Log{});
}

}  // namespace
}  // namespace tenon::benchmarks

int main(int argc, char** argv) try {
  using namespace tenon::benchmarks;
  benchmark::Initialize(&argc, argv);
  if (argc != 2 && argc != 3) {
    fmt::print(stderr, "usage: kernel_benchmark PLUGIN.so [THREADS] [--benchmark_filter=REGEX]\n");
    return 2;
  }
  const uint32_t threads = argc == 3 ? parse_threads(argv[2]) : tenon::Topology().cores().size();
  Suite suite(load_backend(argv[1], threads));
  add_products(suite);
  add_attention(suite);
  suite.add("qwen3-30b-a3b/token", qwen3_30b_token_workload);
  benchmark::AddCustomContext("plugin", argv[1]);
  benchmark::AddCustomContext("threads", std::to_string(threads));
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "kernel_benchmark: {}\n", error.what());
  return 1;
}
