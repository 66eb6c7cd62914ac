#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/engine/scheduler.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon::testing {

/// A request, and what came of it.
struct Job {
  Job(std::vector<TokenId> prompt, uint32_t max_tokens, uint64_t seed = 0)
      : request{.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = seed}} {
    request.on_start = [this] { ++starts; };
    request.on_logprobs = [this](const Logprobs& given) {
      logprobs.push_back(given.chosen.logprob);
    };
    request.on_token = [this](TokenId token) {
      reply.push_back(token);
      return true;
    };
    request.on_finish = [this](const Outcome& result) {
      outcome = result;
      ++finishes;
    };
  }

  void record_prompt_logits() {
    request.on_prompt_logits = [this](uint32_t /*position*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
      return true;
    };
  }

  /// The prompt and the reply.
  std::vector<TokenId> history() const {
    std::vector<TokenId> tokens = request.prompt;
    tokens.insert(tokens.end(), reply.begin(), reply.end());
    return tokens;
  }

  Request request;
  std::vector<TokenId> reply;
  std::vector<float> logprobs;
  std::vector<float> logits;
  Outcome outcome;
  int starts = 0;
  int finishes = 0;
};

/// A scheduler on the CPU plugin, which the test steps.
struct Bench {
  Bench(const Checkpoint& checkpoint, const ModelOptions& options,
        const std::optional<Checkpoint>& drafter = {})
      : model(checkpoint, options, only_on(load_backend("cpu-avx2"))),
        draft(drafter ? std::make_unique<Model>(*drafter, model.options(),
                                                only_on(load_backend("cpu-avx2")))
                      : nullptr) {}
  Bench(const Checkpoint& checkpoint, const ModelOptions& options,
        const std::shared_ptr<MemoryAccount>& account)
      : model(plan_model(checkpoint, options, only_on(load_backend("cpu-avx2")), {}, {account}),
              account) {}
  explicit Bench(const ModelOptions& options) : Bench(tiny_checkpoint("q8_0"), options) {}

  std::shared_ptr<Sequence> add(const Job& job) {
    auto sequence =
        std::make_shared<Sequence>(job.request, model.config(), model.options().context);
    scheduler.add(sequence);
    return sequence;
  }

  void drain() {
    while (!scheduler.idle()) scheduler.step();
    for (const PageCounts& pages : scheduler.stats().pages) EXPECT_EQ(pages.held, 0);
  }

  void run(const Job& job) {
    add(job);
    drain();
  }

  Model model;
  std::unique_ptr<Model> draft;
  Scheduler scheduler{model, draft.get()};
};

}  // namespace tenon::testing
