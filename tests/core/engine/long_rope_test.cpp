// LongRoPE: a position within the original context has the logits of the short factors, and a later
// one those of the long factors over the whole sequence, however the engine gets there.

#include <deque>

#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::Job;
using testing::random_tokens;
using testing::same_bits;

constexpr uint32_t original = 75;  // Inside a page.
constexpr uint32_t long_context = 200;
constexpr size_t vocabulary = 100;

using MakeCheckpoint = Checkpoint (*)(std::string_view encoding);

class LongRope : public ::testing::TestWithParam<MakeCheckpoint> {
 protected:
  /// A model without LongRoPE, which always has one of its two sets of factors.
  static Checkpoint fixed(float divisor) {
    Checkpoint checkpoint = GetParam()("q8_0");
    checkpoint.config.rope.divisors.assign(checkpoint.config.rope.dimensions / 2, divisor);
    return checkpoint;
  }

  static Checkpoint switching(uint32_t original_context = original) {
    Checkpoint checkpoint = fixed(1.5F);
    checkpoint.config.rope.long_divisors = fixed(4).config.rope.divisors;
    checkpoint.config.rope.original_context = original_context;
    return checkpoint;
  }

  /// The first rows are those of one fixed model, and the rest those of the other.
  std::vector<float> expected_logits(std::span<const TokenId> tokens) {
    std::vector<float> logits = testing::all_logits(long_.model, tokens, 64);
    const auto start = tokens.first(std::min<size_t>(tokens.size(), original));
    std::ranges::copy(testing::all_logits(short_.model, start, 64), logits.begin());
    return logits;
  }

  void expect_logprobs_of_the_fixed_models(const Job& job) {
    ASSERT_EQ(job.outcome.reason, FinishReason::length);
    EXPECT_EQ(job.starts, 1);
    const std::vector<TokenId> tokens = job.history();
    const std::vector<float> logits = expected_logits(tokens);
    std::vector<float> expected;
    for (size_t position = job.request.prompt.size(); position < tokens.size(); ++position) {
      const auto row = std::span(logits).subspan((position - 1) * vocabulary, vocabulary);
      expected.push_back(static_cast<float>(row[tokens[position]] - log_sum_exp(row)));
    }
    EXPECT_TRUE(same_bits(job.logprobs, expected));
  }

  /// Replies that end before the boundary, cross it, and begin on either side of it. Each has so
  /// few different tokens that the context repeats, and drafts are made.
  EngineStats run_replies(Bench& bench, bool together) {
    std::deque<Job> jobs;
    for (const uint32_t length : {10U, 40U, 40U, original - 1, original, original + 1, 120U}) {
      Job& job = jobs.emplace_back(random_tokens(length, 1), 60, jobs.size());
      job.generate.sampling.temperature = jobs.size() % 2 == 0 ? 0 : 0.8F;
      job.generate.sampling.logit_bias = {{1, 30.0F}, {2, 30.0F}};
      together ? void(bench.add(job)) : bench.run(job);
    }
    bench.drain();
    for (const Job& job : jobs) expect_logprobs_of_the_fixed_models(job);
    return bench.core.stats();
  }

 private:
  Bench short_{fixed(1.5F), {.context = long_context}};
  Bench long_{fixed(4), {.context = long_context}};
};

TEST_P(LongRope, AScoredPromptChangesFactorsAtTheOriginalContext) {
  const std::vector<TokenId> prompt = random_tokens(130, 1);
  const std::vector<float> expected = expected_logits(prompt);
  for (const uint32_t step_rows : {1, 7, 512}) {
    Bench bench(switching(), {.context = long_context, .step_rows = step_rows});
    Job job(prompt, 0);
    job.record_prompt_logits();
    bench.run(job);
    EXPECT_TRUE(same_bits(job.logits, expected)) << step_rows;
  }
}

TEST_P(LongRope, RepliesHaveTheSameBitsAloneBatchedAndPreempted) {
  Bench plain(switching(), {.context = long_context, .draft_tokens = 0});
  run_replies(plain, false);
  Bench roomy(switching(), {.context = long_context, .cache_tokens = 2048});
  EXPECT_GT(run_replies(roomy, true).cached_tokens, 0);
  Bench crowded(switching(), {.context = long_context, .step_rows = 24, .cache_tokens = 256});
  EXPECT_GT(run_replies(crowded, true).preemptions, 0);
}

TEST_P(LongRope, NoDraftCrossesTheBoundary) {
  Bench by_lookup(switching(), {.context = long_context});
  EXPECT_GT(run_replies(by_lookup, false).accepted_tokens, 0);
  Bench by_model(switching(), {.context = long_context}, switching(original + 15));
  EXPECT_GT(run_replies(by_model, false).accepted_tokens, 0);
}

TEST_P(LongRope, PagesAreReusedOnlyUnderTheirOwnFactors) {
  Bench bench(switching(), {.context = long_context, .cache_tokens = 1024});
  const auto cached_tokens = [&](uint32_t length) {
    Job job(random_tokens(length, 1), 1);
    bench.run(job);
    expect_logprobs_of_the_fixed_models(job);
    return job.outcome.cached_tokens;
  };
  EXPECT_EQ(cached_tokens(70), 0);
  EXPECT_EQ(cached_tokens(100), 0);
  EXPECT_EQ(cached_tokens(original), 64);
  EXPECT_EQ(cached_tokens(110), 96);
}

TEST_P(LongRope, AChunkWithShortFactorsMayNotCrossTheBoundary) {
  Bench bench(switching(), {.context = long_context});
  const auto run = [&] { testing::all_logits(bench.model, random_tokens(original + 1, 1), 64); };
  EXPECT_TRUE(testing::fails_with(run, {"past the original context of 75"}));
}

INSTANTIATE_TEST_SUITE_P(Caches, LongRope,
                         ::testing::Values(testing::tiny_checkpoint,
                                           testing::tiny_hybrid_checkpoint),
                         [](const auto& test) { return test.index == 0 ? "Window" : "Recurrent"; });

}  // namespace
}  // namespace tenon
