#include "core/engine/engine.hpp"

#include <deque>
#include <future>
#include <random>

#include "tests/support/test_backends.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::fails_with;
using testing::random_tokens;

std::unique_ptr<Model> load(const ModelOptions& options) {
  return std::make_unique<Model>(testing::tiny_checkpoint("q8_0"), options,
                                 testing::only_on(testing::load_backend("cpu-avx2")));
}

/// A request, and what came of it.
struct Job {
  Job(std::vector<TokenId> prompt, uint32_t max_tokens, uint64_t seed = 0)
      : request{.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = seed}} {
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

  Request request;
  std::vector<TokenId> reply;
  std::vector<float> logits;
  Outcome outcome;
  int finishes = 0;
};

class SchedulerTest : public ::testing::Test {
 protected:
  std::shared_ptr<Sequence> add(const Job& job) {
    auto sequence = std::make_shared<Sequence>(job.request, 100, model->options().context);
    scheduler.add(sequence);
    return sequence;
  }

  void drain() {
    while (!scheduler.idle()) scheduler.step();
    EXPECT_EQ(scheduler.pages().available(), model->page_limit());
  }

  void run(const Job& job) {
    add(job);
    drain();
  }

  std::unique_ptr<Model> model = load({.context = 192, .step_rows = 24});
  Scheduler scheduler{*model};
};

TEST_F(SchedulerTest, FinishesForEachReason) {
  Job limited(random_tokens(5, 1), 6);
  run(limited);
  EXPECT_EQ(limited.outcome.reason, FinishReason::length);
  ASSERT_EQ(limited.reply.size(), 6);

  Job ended(random_tokens(5, 1), 6);
  ended.request.end_tokens = {99, limited.reply[0]};
  Job stopped(random_tokens(5, 1), 6);
  stopped.request.on_token = [](TokenId) { return false; };
  Job full(random_tokens(190, 1), 6);
  Job failed(random_tokens(5, 1), 6);
  failed.request.on_token = [](TokenId) -> bool { throw std::runtime_error("no"); };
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

TEST_F(SchedulerTest, ASecondTurnComputesOnlyItsTail) {
  Job first(random_tokens(70, 1), 30);
  run(first);
  std::vector<TokenId> history = first.request.prompt;
  history.insert(history.end(), first.reply.begin(), first.reply.end());
  history.push_back(7);

  Job warm(history, 10);
  Job cold(history, 10);
  cold.request.reuse_cache = false;
  history[0] ^= 1;
  Job other(history, 10);
  for (const Job* job : {&warm, &cold, &other}) run(*job);
  EXPECT_EQ(warm.outcome.cached_tokens, 96);
  EXPECT_EQ(cold.outcome.cached_tokens, 0);
  EXPECT_EQ(other.outcome.cached_tokens, 0);
  EXPECT_EQ(warm.reply, cold.reply);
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
    scheduler.step();
    EXPECT_EQ(reply.reply.size(), step);
  }
  EXPECT_EQ(prompt.finishes, 0);
  drain();
}

TEST_F(SchedulerTest, RandomArrivalsCancellationsAndEvictionsChangeNoBit) {
  std::mt19937 random(3);
  std::deque<Job> jobs;
  std::vector<std::shared_ptr<Sequence>> sequences;
  for (uint32_t i = 0; i < 40; ++i) {
    // Three seeds, so that prompts share their starts; six pages, so that replies preempt.
    const size_t length = 1 + random() % 100;
    Job& job = jobs.emplace_back(random_tokens(length, i % 3), 1 + random() % 80, i);
    if (i % 5 == 0) job.record_prompt_logits();
    sequences.push_back(add(job));
    for (size_t steps = random() % 30; steps > 0; --steps) scheduler.step();
    if (i % 4 == 0) sequences[i - random() % std::min(i + 1, 6U)]->cancel();
  }
  drain();

  int cancelled = 0;
  for (const Job& job : jobs) {
    EXPECT_EQ(job.finishes, 1);
    Job alone(job.request.prompt, job.request.max_tokens, job.request.sampling.seed);
    alone.request.reuse_cache = false;
    if (job.request.on_prompt_logits) alone.record_prompt_logits();
    run(alone);
    if (job.outcome.reason == FinishReason::cancelled) {
      ++cancelled;
      alone.reply.resize(job.reply.size());
      alone.logits.resize(job.logits.size());
    }
    EXPECT_EQ(job.reply, alone.reply);
    EXPECT_EQ(job.logits, alone.logits);
  }
  EXPECT_GT(cancelled, 0);
}

TEST(Engine, ServesManyThreadsAndCancelsWhatIsLeft) {
  std::deque<Job> jobs;
  for (int i = 0; i < 4; ++i) jobs.emplace_back(random_tokens(40, 1), 8);
  Job endless(random_tokens(3, 2), UINT32_MAX);
  {
    Engine engine(load({.context = 1 << 20}));
    engine.submit(endless.request);
    std::vector<std::jthread> clients;
    clients.reserve(jobs.size());
    for (Job& job : jobs) {
      clients.emplace_back([&engine, &job] {
        auto done = std::make_shared<std::promise<void>>();
        job.request.on_finish = [done](const Outcome&) { done->set_value(); };
        engine.submit(job.request);
        done->get_future().wait();
      });
    }
  }
  EXPECT_EQ(jobs[0].reply.size(), 8);
  for (const Job& job : jobs) EXPECT_EQ(job.reply, jobs[0].reply);
  EXPECT_EQ(endless.finishes, 1);
  EXPECT_EQ(endless.outcome.reason, FinishReason::cancelled);
}

}  // namespace
}  // namespace tenon
