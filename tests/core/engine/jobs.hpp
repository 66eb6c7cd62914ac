#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/engine/engine_core.hpp"
#include "core/engine/tasks/capture.hpp"
#include "core/engine/tasks/generate.hpp"
#include "core/graph/ports.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon::testing {

/// A request to generate, or with no `max_tokens` only to compute, and what came of it.
struct Job {
  Job(std::vector<TokenId> prompt, uint32_t max_tokens, uint64_t seed = 0)
      : request{.prompt = std::move(prompt)},
        generate{.max_tokens = max_tokens, .sampling = {.seed = seed}} {
    request.on_start = [this] { ++starts; };
    request.on_finish = [this](const Outcome& result) {
      outcome = result;
      ++finishes;
    };
    generate.logprobs.on_logprobs = [this](const Logprobs& given) {
      logprobs.push_back(given.chosen.logprob);
    };
    generate.on_token = [this](TokenId token) {
      reply.push_back(token);
      return true;
    };
  }

  void record_prompt_logits() {
    capture.on_row = [this](uint32_t /*position*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
      return true;
    };
  }

  Request with_tasks() const {
    Request made{request.prompt, request.images,   request.adapter,  request.reuse_cache,
                 request.owner,  request.on_start, request.on_finish};
    if (scores_prompt) made.tasks.push_back(make_score_task(generate.logprobs));
    if (capture.on_row) made.tasks.push_back(make_capture_task(capture));
    if (generate.max_tokens > 0) made.tasks.push_back(make_generate_task(generate));
    return made;
  }

  /// The prompt and the reply.
  std::vector<TokenId> history() const {
    std::vector<TokenId> tokens = request.prompt;
    tokens.insert(tokens.end(), reply.begin(), reply.end());
    return tokens;
  }

  Request request;
  GenerateOptions generate;
  CaptureOptions capture{std::string(ports::logits)};
  bool scores_prompt = false;

  std::vector<TokenId> reply;
  std::vector<float> logprobs;
  std::vector<float> logits;
  Outcome outcome;
  int starts = 0;
  int finishes = 0;
};

/// An engine core on the CPU plugin by default, which the test steps.
struct Bench {
  Bench(const Checkpoint& checkpoint, const ModelOptions& options,
        const std::optional<Checkpoint>& drafter = {},
        const PlacementPolicy& policy = only_on(load_backend("cpu-avx2")))
      : model(checkpoint, options, policy),
        draft(drafter ? std::make_unique<Model>(*drafter, model.options(), policy) : nullptr) {}
  Bench(const Checkpoint& checkpoint, const ModelOptions& options,
        const std::shared_ptr<MemoryAccount>& account)
      : model(plan_model(checkpoint, options, only_on(load_backend("cpu-avx2")), {}, {account}),
              account) {}
  explicit Bench(const ModelOptions& options) : Bench(tiny_checkpoint("q8_0"), options) {}

  std::shared_ptr<Sequence> add(const Job& job) {
    auto sequence = std::make_shared<Sequence>(job.with_tasks(), model);
    core.add(sequence);
    return sequence;
  }

  void drain() {
    while (!core.idle()) core.step();
    for (const PageCounts& pages : core.stats().pages) EXPECT_EQ(pages.held, 0);
  }

  void run(const Job& job) {
    add(job);
    drain();
  }

  Model model;
  std::unique_ptr<Model> draft;
  EngineCore core{model, draft.get()};
};

}  // namespace tenon::testing
