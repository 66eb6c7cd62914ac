// What makes a model fast on an H100, as far as one can tell without it. The real host and plugin
// plan models of real shapes, and the emulator runs no more of a launch than a gate needs.

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "tests/core/engine/jobs.hpp"
#include "tests/emulators/gpu/access_log.hpp"
#include "tests/plugins/gpu/emulated_gpu.hpp"
#include "tests/plugins/gpu/hollow_model.hpp"

namespace tenon::testing {
namespace {

constexpr uint32_t processors = 132;
constexpr uint32_t step_rows = 512;
constexpr uint32_t deep = 4096;
constexpr uint32_t context = 32768 + step_rows;

/// The rows that one sequence adds to a step, after `depth` positions.
struct Part {
  uint32_t rows;
  uint32_t depth;
};
using Step = std::vector<Part>;

Step replies(uint32_t count, uint32_t depth) { return {count, Part{1, depth}}; }

Step operator+(Step first, const Step& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// "32x1@4096 1x100@0" is 32 replies and a prompt.
std::string text_of(const Step& step) {
  std::string text;
  for (auto first = step.begin(); first != step.end();) {
    const auto end = std::find_if(first, step.end(), [&](Part part) {
      return part.rows != first->rows || part.depth != first->depth;
    });
    text += fmt::format(" {}x{}@{}", end - first, first->rows, first->depth);
    first = end;
  }
  return text.substr(1);
}

/// Replies, drafts and chunks of prompts. At least one of them is deep.
std::vector<Step> mixed_steps() {
  std::vector<Step> steps;
  for (const uint32_t count : {1, 2, 4, 7, 16, 31, 64, 65, 200}) {
    for (const uint32_t rows : {1, 5, 17, 48, 64, 128, 300}) {
      steps.push_back(replies(count, deep) + Step{{rows, 0}});
      steps.push_back(replies(count, deep) + Step{{rows, deep}});
      steps.push_back(replies(count, 100) + Step{{rows, deep}});
    }
    if (5 * count <= step_rows) steps.emplace_back(count, Part{5, deep});
    steps.push_back(replies(count, deep) + replies(1, 32768));
  }
  return steps;
}

class Gates : public EmulatedGpu, public ::testing::WithParamInterface<HollowModel> {
 protected:
  Gates() {
    machine.settings.processors = processors;
    machine.settings.memory_mib = 80 << 10;
    machine.settings.fills_memory = false;
    std::iota(pages.begin(), pages.end(), 0);
    intercept([](const KernelLaunch& /*launch*/) {});
  }

  /// The CUDA plugin, which leaves its weights as zeros.
  PlacementPolicy on_hollow_gpu(const Target& target = cuda_sm90) {
    table_ = table_for(target);
    weight_calls_ = *table_.weight;
    weight_calls_.write = [](auto...) -> tenon_code { return TENON_CODE_OK; };
    table_.weight = &weight_calls_;
    return only_on(
        std::make_shared<Backend>(table_, std::make_shared<ThreadPool>(1), log, target.options));
  }

  Model load(uint32_t layers, const Target& target = cuda_sm90) {
    return {GetParam().checkpoint(layers), options, on_hollow_gpu(target)};
  }

  /// The sequences share their pages, and each has one output.
  void run(Model& model, const Step& step) const {
    std::vector<Chunk> chunks;
    for (const auto [rows, depth] : step) {
      chunks.push_back({.tokens = std::span(tokens).first(rows),
                        .first_position = depth,
                        .pages = in_all_groups(std::span(pages).first(pages_for(depth + rows))),
                        .outputs = 1,
                        .argmax_only = true});
    }
    model.wait(model.submit(chunks));
  }

  const ModelOptions options{.context = context, .step_rows = step_rows, .cache_tokens = context};
  const std::vector<TokenId> tokens = std::vector<TokenId>(step_rows);
  std::vector<uint32_t> pages = std::vector<uint32_t>(pages_for(context));

 private:
  tenon_backend table_{};
  tenon_weight_calls weight_calls_{};
};

using DenseGates = Gates;

TEST_P(DenseGates, ALayerTakesAtMostEightLaunches) {
  Model shallow = load(1);
  Model deeper = load(3);  // Two more layers, one of each mix of encodings.
  uint32_t launches = 0;
  intercept([&](const KernelLaunch& /*launch*/) { ++launches; });
  const auto launches_of = [&](Model& model, const Step& step) {
    run(model, step);
    return std::exchange(launches, 0);
  };
  for (uint32_t rows = 1; rows <= step_rows; rows *= 2) {
    for (const Step& step : {replies(rows, deep), Step{{rows, 0}}}) {
      const uint32_t more = launches_of(deeper, step) - launches_of(shallow, step);
      EXPECT_LE(more, 2 * 8) << text_of(step);
      EXPECT_GE(more, 2 * 5) << "the matmuls and attention alone are five";
    }
  }
}

/// Beside those eight, each kind of split has a kernel that merges it.
TEST_P(DenseGates, ThePortableKernelsFuseAsMuch) {
  Model shallow = load(1, hip_wave64);
  Model deeper = load(3, hip_wave64);
  uint32_t launches = 0;
  intercept([&](const KernelLaunch& launch) {
    if (!launch.is("MergeKvSplits") && !launch.is("AddSegments")) ++launches;
  });
  for (uint32_t rows = 1; rows <= step_rows; rows *= 2) {
    run(shallow, replies(rows, deep));
    const uint32_t fewer = std::exchange(launches, 0);
    run(deeper, replies(rows, deep));
    EXPECT_EQ(std::exchange(launches, 0) - fewer, 2 * 8) << rows << " rows";
  }
}

/// The outputs of a dense matmul's launch, or 0 for any other kernel.
uint32_t dense_outputs(const KernelLaunch& launch) {
  const gpu::MatmulArguments* matmul = launch.matmul();
  if (matmul == nullptr || matmul->items.top_k_ids.first.address != 0) return 0;
  return matmul->first.y.columns + matmul->second.y.columns + matmul->third.y.columns;
}

/// A matmul's shape and formats, or nothing for any other kernel.
std::string kind_of(const KernelLaunch& launch) {
  const gpu::MatmulArguments* matmul = launch.matmul();
  if (matmul == nullptr) return "";
  return fmt::format("{} x {} in formats {} and {}", dense_outputs(launch), matmul->x.columns,
                     static_cast<int>(matmul->first.format),
                     static_cast<int>(matmul->third.format));
}

TEST_P(Gates, EachMultiprocessorHasAUsefulBlock) {
  std::vector<Step> steps = mixed_steps();
  for (uint32_t rows = 1; rows <= step_rows; ++rows) {
    steps.push_back({{rows, deep}});
    steps.push_back(replies(rows, deep));
  }
  for (const uint32_t rows : {1, 5, 17, 64, 65, 512}) steps.push_back({{rows, 32768}});

  std::map<std::string, std::map<uint32_t, uint32_t>> matmul_blocks;  // By its kind and its rows.
  std::map<std::string, uint32_t> attention_blocks;  // By step, the fewest of any layer.
  std::string step_text;
  intercept([&](const KernelLaunch& launch) {
    const auto count = [&] {
      return count_useful_blocks(launch.kernel, launch.launch, launch.arguments, processors);
    };
    if (launch.attention() != nullptr) {
      uint32_t& fewest = attention_blocks.try_emplace(step_text, processors).first->second;
      fewest = std::min(fewest, count());
    }
    if (dense_outputs(launch) < 2048) return;
    const gpu::Step step = launch.matmul()->items.step;
    const uint32_t rows = word_of(step, step.rows);
    auto& by_rows = matmul_blocks[kind_of(launch)];
    if (!by_rows.contains(rows)) by_rows[rows] = count();
  });
  Model model = load(2);
  for (const Step& step : steps) {
    step_text = text_of(step);
    run(model, step);
  }

  const auto shortfalls = [](const auto& blocks) {
    std::string text;
    for (const auto& [key, count] : blocks) {
      if (count < processors) text += fmt::format("{}: {}; ", key, count);
    }
    return text;
  };
  EXPECT_GE(matmul_blocks.size(), GetParam().experts != 0 ? 3 : 5);
  for (const auto& [kind, by_rows] : matmul_blocks) {
    EXPECT_EQ(by_rows.size(), step_rows) << kind;
    EXPECT_EQ(shortfalls(by_rows), "") << "blocks by rows, in the matmul of " << kind;
  }
  EXPECT_GT(attention_blocks.size(), 2 * step_rows);
  EXPECT_EQ(shortfalls(attention_blocks), "") << "blocks by step, in attention";
}

TEST_P(Gates, AGreedyRowDownloadsUnderFourKilobytes) {
  constexpr uint32_t reply_tokens = 6;
  Bench bench(GetParam().checkpoint(1), options, {}, on_hollow_gpu());
  uint64_t downloaded = 0;
  machine.on_event = [&](const std::string& kind, uint64_t bytes) {
    if (kind == "download") downloaded += bytes;
  };
  const auto bytes_per_token = [&](uint32_t sequences, float temperature) {
    std::deque<Job> jobs;
    for (uint32_t i = 0; i < sequences; ++i) {
      Job& job = jobs.emplace_back(random_tokens(20 + i, i), reply_tokens);
      job.generate.sampling.temperature = temperature;
      job.generate.logprobs = {};
      bench.add(job);
    }
    bench.drain();
    for (const Job& job : jobs) EXPECT_EQ(job.reply.size(), reply_tokens);
    return std::exchange(downloaded, 0) / (sequences * reply_tokens);
  };
  EXPECT_LT(bytes_per_token(1, 0), 4096);
  EXPECT_LT(bytes_per_token(32, 0), 4096);
  EXPECT_GT(bytes_per_token(1, 1), 4096) << "a sampled row needs its logits";
  machine.on_event = nullptr;
}

/// access_log.hpp defines what is hot. The first block of each tensor-core launch stands for all.
using HotLoops = Gates;

TEST_P(HotLoops, HaveNoBankConflictOverTwoWayAndUseTheirSectors) {
  std::set<std::string> seen;
  intercept([&](const KernelLaunch& launch) {
    const std::string kind = launch.name() + ' ' + kind_of(launch);
    if (!launch.uses_mma() || !seen.insert(kind).second) return;
    emulator::AccessLog accesses;
    emulator::Launch first_block = launch.launch;
    first_block.grid = {};
    first_block.log = &accesses;
    run_grid(launch.kernel, first_block, launch.arguments);

    std::string conflict;
    std::string waste;
    for (const auto& [address, site] : accesses.sites()) {
      if (site.ways > 2) conflict = site.worst.text();
      if (site.useful_bytes < 32 * site.sectors) waste = site.worst.text();
    }
    EXPECT_LE(accesses.most_ways(), 2) << kind << ", as in " << conflict;
    EXPECT_GE(accesses.useful_share(), 0.9) << kind << ", as in " << waste;
  });
  for (const Target& target : {cuda_sm80, cuda_sm90}) {
    // Only BF16 has another kernel without wgmma.
    if (target.sm == 80 && GetParam().usual != std::string("bf16")) continue;
    Model model = load(2, target);
    for (const Step& step :
         {replies(1, deep), Step{{8, deep}}, replies(32, 1024), Step{{step_rows, 1024}}}) {
      SCOPED_TRACE(target.name + ", in the step " + text_of(step));
      run(model, step);
      EXPECT_GE(std::exchange(seen, {}).size(), 6);
    }
  }
}

const auto name = ::testing::PrintToStringParamName();
using ::testing::Values;
INSTANTIATE_TEST_SUITE_P(, Gates,
                         Values(qwen3_8b_q4_k_m, qwen3_8b_bf16, qwen3_4b_q4_k_m, qwen3_4b_bf16,
                                qwen3_30b_a3b),
                         name);
INSTANTIATE_TEST_SUITE_P(, DenseGates,
                         Values(qwen3_8b_q4_k_m, qwen3_8b_bf16, qwen3_4b_q4_k_m, qwen3_4b_bf16),
                         name);
INSTANTIATE_TEST_SUITE_P(, HotLoops, Values(qwen3_8b_q4_k_m, qwen3_8b_bf16), name);

}  // namespace
}  // namespace tenon::testing
