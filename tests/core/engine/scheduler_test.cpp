#include <algorithm>
#include <cmath>
#include <deque>

#include "core/engine/drafting/row_shares.hpp"
#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::fails_with;
using testing::Job;
using testing::random_tokens;

class SchedulerTest : public ::testing::Test, protected Bench {
 protected:
  SchedulerTest() : Bench({.context = 192, .step_rows = 24}) {}
};

TEST_F(SchedulerTest, FinishesForEachReason) {
  Job limited(random_tokens(5, 1), 6);
  run(limited);
  EXPECT_EQ(limited.outcome.reason, FinishReason::length);
  ASSERT_EQ(limited.reply.size(), 6);

  Job ended(random_tokens(5, 1), 6);
  ended.generate.end_tokens = {99, limited.reply[0]};
  Job stopped(random_tokens(5, 1), 6);
  stopped.generate.on_token = [](TokenId) { return false; };
  Job full(random_tokens(190, 1), 6);
  Job failed(random_tokens(5, 1), 6);
  failed.generate.on_token = [](TokenId) -> bool { throw std::runtime_error("no"); };
  for (const Job* job : {&ended, &failed, &stopped, &full}) add(*job);
  drain();

  EXPECT_EQ(ended.outcome.reason, FinishReason::end_token);
  EXPECT_TRUE(ended.reply.empty());
  EXPECT_EQ(stopped.outcome.reason, FinishReason::stopped);
  EXPECT_EQ(stopped.outcome.generated_tokens, 1);
  EXPECT_EQ(full.outcome.reason, FinishReason::length);
  EXPECT_EQ(full.reply.size(), 2);
  EXPECT_EQ(failed.outcome.reason, FinishReason::failed);
  EXPECT_STREQ(failed.outcome.error->what(), "no");
}

TEST_F(SchedulerTest, RefusesAPromptThatCannotBeServed) {
  EXPECT_TRUE(fails_with([&] { add(Job({}, 1)); }, {"no tokens"}));
  EXPECT_TRUE(fails_with([&] { add(Job({100}, 1)); }, {"token id 100"}));
  EXPECT_TRUE(fails_with([&] { add(Job(random_tokens(192, 1), 1)); }, {"192 tokens", "reply"}));
  EXPECT_TRUE(fails_with([&] { add(Job(random_tokens(193, 1), 0)); }, {"193", "192"}));
}

TEST_F(SchedulerTest, RefusesATaskThatReadsAnOutputWhichTheModelLacks) {
  Job job({1}, 0);
  job.record_prompt_logits();
  job.capture.output = ports::hidden_states;
  EXPECT_TRUE(fails_with([&] { add(job); }, {"decoder has no output named hidden_states"}));
}

TEST_F(SchedulerTest, ARequestThatBypassesTheCacheLeavesNothingInIt) {
  Job bypassing(random_tokens(70, 1), 1);
  bypassing.request.reuse_cache = false;
  run(bypassing);
  Job same(random_tokens(70, 1), 1);
  run(same);
  EXPECT_EQ(same.outcome.cached_tokens, 0);
}

TEST_F(SchedulerTest, ALongPromptDoesNotStallAReply) {
  Job reply(random_tokens(3, 1), 20);
  Job prompt(random_tokens(150, 2), 1);
  add(reply);
  add(prompt);
  for (size_t step = 1; step <= 5; ++step) {
    core.step();
    EXPECT_EQ(reply.reply.size(), step);
  }
  EXPECT_EQ(prompt.finishes, 0);
  drain();
}

TEST(Scheduler, PromptsTakeFewRowsOnlyWhileAReplyWaitsForThem) {
  Bench bench({.step_rows = 100, .prompt_rows = 10});
  Job alone(random_tokens(100, 1), 50);
  bench.add(alone);
  bench.core.step();
  EXPECT_EQ(alone.reply.size(), 1);

  Job late(random_tokens(100, 2), 1);
  bench.add(late);
  while (late.finishes == 0) bench.core.step();
  EXPECT_EQ(alone.reply.size(), 1 + 10);
  bench.drain();
}

TEST(Scheduler, RowsGoToRepliesThenToTheOldestAndTheShortestPrompt) {
  using Rows = std::vector<uint32_t>;
  EXPECT_EQ(share_rows(Rows{900, 1, 500, 20}, {101, 101, 101}), (Rows{50, 1, 30, 20}));
  EXPECT_EQ(share_rows(Rows{900}, {100, 100, 100}), (Rows{100}));
  EXPECT_EQ(share_rows(Rows{900, 1, 900}, {100, 10, 100}), (Rows{10, 1, 0}));
  EXPECT_EQ(share_rows(Rows{900, 900}, {100, 100, 33}), (Rows{33, 33}));
  EXPECT_EQ(share_rows(Rows{1, 1, 7}, {3, 3, 3}), (Rows{1, 1, 1}));
}

TEST(Scheduler, ConcurrencyFollowsTheCacheOrTheSetting) {
  for (const auto& [setting, expected] : {std::pair(0U, 100U), std::pair(3U, 3U)}) {
    Bench bench(
        {.context = 32, .max_sequences = setting, .cache_tokens = 100 * 32, .cache_states = 100});
    std::deque<Job> jobs;
    for (uint32_t i = 0; i < 110; ++i) bench.add(jobs.emplace_back(random_tokens(2, i), 2));
    bench.core.step();
    EXPECT_EQ(bench.core.stats().running, expected);
    EXPECT_EQ(bench.core.stats().waiting, 110 - expected);
    EXPECT_EQ(jobs[expected - 1].starts, 1);
    EXPECT_EQ(jobs[expected].starts, 0);
    bench.core.cancel_all();
  }
}

TEST_F(SchedulerTest, RequestsThatFitOnlyOneAtATimeAllFinish) {
  std::deque<Job> jobs;
  for (uint32_t i = 0; i < 4; ++i) add(jobs.emplace_back(random_tokens(20, i), UINT32_MAX));
  drain();
  for (const Job& job : jobs) {
    EXPECT_EQ(job.reply.size(), 192 - 20);
    EXPECT_EQ(job.starts, 1);
  }
  const EngineStats stats = core.stats();
  EXPECT_GT(stats.preemptions, 0);
  EXPECT_EQ(stats.prompt_tokens, 4 * 20);
  EXPECT_EQ(stats.generated_tokens, 4 * (192 - 20));
}

TEST_F(SchedulerTest, ACancelledRequestEndsWithinAStepWhereverItIs) {
  Job replying(random_tokens(3, 1), 100);
  Job prefilling(random_tokens(150, 2), 1);
  Job queued(random_tokens(150, 3), 1);
  const std::vector sequences{add(replying), add(prefilling), add(queued)};
  core.step();
  for (const auto& sequence : sequences) sequence->cancel();
  core.step();
  EXPECT_TRUE(core.idle());
  EXPECT_EQ(core.stats().steps, 1);
  EXPECT_EQ(queued.starts, 0);
  EXPECT_EQ(queued.outcome.reason, FinishReason::cancelled);
}

TEST_F(SchedulerTest, TheLeastRecentlyUsedPrefixIsEvictedFirst) {
  const auto cached_tokens = [&](uint32_t seed) {
    Job job(random_tokens(65, seed), 1);
    run(job);
    return job.outcome.cached_tokens;
  };
  // Six pages: each prompt takes three, and leaves two.
  for (const uint32_t seed : {1, 2}) EXPECT_EQ(cached_tokens(seed), 0);
  EXPECT_EQ(cached_tokens(1), 64);
  EXPECT_EQ(cached_tokens(3), 0);
  EXPECT_EQ(cached_tokens(1), 64);
  EXPECT_LT(cached_tokens(2), 64);
}

TEST_F(SchedulerTest, LogprobsAreTheModelsOwnWhateverTheSamplerDoes) {
  Job job(random_tokens(10, 1), 5);
  job.generate.sampling = {.temperature = 3, .top_k = 50, .logit_bias = {{7, 5.0F}}};
  job.scores_prompt = true;
  job.generate.logprobs.top = 3;
  std::vector<Logprobs> all;
  job.generate.logprobs.on_logprobs = [&](const Logprobs& given) { all.push_back(given); };
  run(job);
  Job scored(job.history(), 0);
  scored.record_prompt_logits();
  run(scored);

  ASSERT_EQ(all.size(), 9 + 5);
  for (uint32_t position = 1; position < 15; ++position) {
    const Logprobs& given = all[position - 1];
    std::vector<double> expected(100);
    std::copy_n(&scored.logits[(position - 1) * size_t{100}], 100, expected.begin());
    double sum = 0;
    for (const double logit : expected) sum += std::exp(logit);
    for (double& logit : expected) logit -= std::log(sum);

    EXPECT_EQ(given.position, position);
    EXPECT_EQ(given.chosen.token, scored.request.prompt[position]);
    EXPECT_NEAR(given.chosen.logprob, expected[given.chosen.token], 1e-5);
    ASSERT_EQ(given.top.size(), 3);
    for (const auto& [token, logprob] : given.top) {
      const auto best = std::ranges::max_element(expected);
      EXPECT_EQ(token, best - expected.begin());
      EXPECT_NEAR(logprob, std::exchange(*best, -1e9), 1e-5);
    }
  }
}

TEST(Scheduler, AFailedStepFailsItsOwnRequestsAndTheModelGoesOn) {
  const auto backend = testing::load_backend("discrete", 1, {{"fail_on_token", "99"}});
  Model model(testing::tiny_checkpoint(), {.step_rows = 4, .max_sequences = 2},
              testing::only_on(backend));
  EngineCore core(model);
  Job doomed({99, 1, 2, 3}, 1);
  Job spared({1, 2, 3, 4, 5}, 1);
  Job later({1, 2}, 1);
  for (const Job* job : {&doomed, &spared, &later}) {
    core.add(std::make_shared<Sequence>(job->with_tasks(), model));
  }
  while (!core.idle()) core.step();
  EXPECT_EQ(doomed.outcome.reason, FinishReason::failed);
  EXPECT_EQ(spared.outcome.reason, FinishReason::length);
  EXPECT_EQ(later.outcome.reason, FinishReason::length);
}

}  // namespace
}  // namespace tenon
