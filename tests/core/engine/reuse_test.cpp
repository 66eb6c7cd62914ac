// Prefix reuse and preemption, on each kind of model and cache.

#include <algorithm>
#include <deque>
#include <random>

#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::Job;
using testing::random_tokens;

struct ReuseCase {
  const char* name;
  Checkpoint (*checkpoint)();
  ModelOptions options;
};

// NOLINTNEXTLINE(readability-identifier-naming)
void PrintTo(const ReuseCase& kind, std::ostream* out) { *out << kind.name; }

std::vector<TokenId> joined(std::vector<TokenId> start, const std::vector<TokenId>& rest) {
  start.insert(start.end(), rest.begin(), rest.end());
  return start;
}

class Reuse : public ::testing::TestWithParam<ReuseCase> {
 protected:
  static Bench bench(uint32_t context, uint32_t cache_tokens, uint32_t cache_states = 0) {
    ModelOptions options = GetParam().options;
    options.context = context;
    options.cache_tokens = cache_tokens;
    options.cache_states = cache_states;
    options.step_rows = 80;
    options.prompt_rows = 24;
    return {GetParam().checkpoint(), options};
  }

  /// Compares with the same request, alone and without the cache. A cancelled one may end early.
  static void expect_same_alone(Bench& cold, const Job& job) {
    Job alone(job.request.prompt, job.generate.max_tokens, job.generate.sampling.seed.value_or(0));
    alone.generate.choice = job.generate.choice;
    alone.request.adapter = job.request.adapter;
    alone.request.reuse_cache = false;
    if (job.capture.on_row) alone.record_prompt_logits();
    cold.run(alone);
    ASSERT_EQ(alone.outcome.reason, FinishReason::length);
    if (job.outcome.reason == FinishReason::cancelled) {
      alone.reply.resize(job.reply.size());
      alone.logprobs.resize(job.logprobs.size());
      alone.logits.resize(job.logits.size());
    }
    EXPECT_EQ(job.finishes, 1);
    EXPECT_EQ(job.reply, alone.reply);
    EXPECT_EQ(job.logprobs, alone.logprobs);
    EXPECT_EQ(job.logits, alone.logits);
  }

  Bench roomy = bench(600, 4096);
};

TEST_P(Reuse, ASecondTurnComputesOnlyItsTail) {
  Job first(random_tokens(270, 1), 100);
  roomy.run(first);
  Job second(joined(first.history(), {7}), 10);
  roomy.run(second);
  EXPECT_EQ(second.outcome.cached_tokens, 352);
  expect_same_alone(roomy, second);

  Job other(first.history(), 1);
  other.request.prompt[0] ^= 1;
  roomy.run(other);
  EXPECT_EQ(other.outcome.cached_tokens, 0);
}

TEST_P(Reuse, ATurnThatDropsTheReplyAndItsOpeningGoesOnFromThePrompt) {
  Job first(random_tokens(260, 1), 200);
  roomy.run(first);
  Job second(joined(random_tokens(250, 1), random_tokens(50, 2)), 10);
  roomy.run(second);
  EXPECT_EQ(second.outcome.cached_tokens, 224);
  expect_same_alone(roomy, second);
}

TEST_P(Reuse, AStartThatTwoPromptsHadInCommonIsKeptForTheThird) {
  std::deque<Job> jobs;
  for (uint32_t seed = 2; seed < 5; ++seed) {
    roomy.run(jobs.emplace_back(joined(random_tokens(170, 1), random_tokens(200, seed)), 3));
  }
  EXPECT_EQ(jobs[2].outcome.cached_tokens, 160);
  expect_same_alone(roomy, jobs[2]);
}

TEST_P(Reuse, RepliesToOnePromptComputeItOnce) {
  std::deque<Job> jobs;
  for (uint32_t choice = 0; choice < 4; ++choice) {
    jobs.emplace_back(random_tokens(200, 1), 12).generate.choice = choice;
    roomy.add(jobs.back());
  }
  roomy.drain();
  EXPECT_EQ(roomy.core.stats().cached_tokens, 3 * 192);
  EXPECT_NE(jobs[0].reply, jobs[1].reply);
  for (const Job& job : jobs) expect_same_alone(roomy, job);
}

TEST_P(Reuse, ScopesShareNothingAndEndUsersOnlyTheSharedStart) {
  const auto cached_tokens = [&](const Owner& owner) {
    Job job(random_tokens(200, 1), 1);
    job.request.owner = owner;
    roomy.run(job);
    return job.outcome.cached_tokens;
  };
  EXPECT_EQ(cached_tokens({.cache_scope = "a", .end_user = "ann", .shared_tokens = 70}), 0);
  EXPECT_EQ(cached_tokens({.cache_scope = "b", .end_user = "ann", .shared_tokens = 70}), 0);
  EXPECT_EQ(cached_tokens({}), 0);
  EXPECT_LE(cached_tokens({.cache_scope = "a", .end_user = "bob", .shared_tokens = 70}), 64);
  EXPECT_EQ(cached_tokens({.cache_scope = "a", .end_user = "cy", .shared_tokens = 200}), 64);
  EXPECT_EQ(cached_tokens({.cache_scope = "a", .end_user = "ann", .shared_tokens = 70}), 192);
}

TEST_P(Reuse, ALongReplyTakesOnlyThePagesThatItsLayersSee) {
  roomy.run(Job(random_tokens(10, 1), 500));
  const std::span<const PageBudget> budgets = roomy.model.page_budgets();
  for (size_t group = 0; group < budgets.size(); ++group) {
    const Retention& kept = budgets[group].retention;
    const size_t seen = pages_for(kept.leading) + pages_for(kept.window) + 2;
    EXPECT_LE(roomy.core.stats().pages[group].touched, kept.keeps_all() ? 16 : seen);
  }
}

TEST_P(Reuse, RandomArrivalsCancellationsAndPreemptionsChangeNoBit) {
  Bench tight = bench(288, 288, 12);
  const size_t adapters = GetParam().checkpoint().adapters.size();
  std::mt19937 random(3);
  std::deque<Job> jobs;
  std::vector<std::shared_ptr<Sequence>> sequences;
  for (uint32_t i = 0; i < 40; ++i) {
    // Three seeds, so that prompts share their starts; nine pages, so that replies preempt.
    const size_t length = 1 + random() % (i % 2 == 0 ? 200 : 60);
    Job& job = jobs.emplace_back(random_tokens(length, i % 3), 1 + random() % 80, i);
    job.request.adapter = random() % (adapters + 1);
    if (i % 5 == 0) job.record_prompt_logits();
    sequences.push_back(tight.add(job));
    for (size_t steps = random() % 30; steps > 0; --steps) tight.core.step();
    if (i % 4 == 0) sequences[i - random() % std::min(i + 1, 6U)]->cancel();
  }
  tight.drain();

  EXPECT_GT(tight.core.stats().preemptions, 0);
  EXPECT_GT(tight.core.stats().cached_tokens, 0);
  EXPECT_TRUE(std::ranges::any_of(
      jobs, [](const Job& job) { return job.outcome.reason == FinishReason::cancelled; }));
  for (const Job& job : jobs) expect_same_alone(roomy, job);
}

Checkpoint windowed() { return testing::tiny_checkpoint("q8_0"); }

Checkpoint moe() { return testing::tiny_moe_checkpoint("q8_0"); }
Checkpoint hybrid() { return testing::tiny_hybrid_checkpoint("q8_0"); }

Checkpoint with_adapters(Checkpoint base) {
  base.adapters = {testing::random_adapter(base, "a", 1), testing::random_adapter(base, "b", 2)};
  return base;
}

Checkpoint adapted() { return with_adapters(windowed()); }
Checkpoint adapted_hybrid() { return with_adapters(hybrid()); }

const std::vector<ReuseCase> kinds{
    {"windowed", windowed, {}},
    {"q8", windowed, {.kv_type = KvType::q8}},
    {"evicting_q4", windowed, {.kv_type = KvType::q4, .kv_window = 50, .kv_first = 4}},
    {"moe", moe, {}},
    {"hybrid", hybrid, {}},
    {"evicting_hybrid", hybrid, {.kv_window = 50}},
    {"adapted", adapted, {}},
    {"adapted_hybrid", adapted_hybrid, {}},
};

INSTANTIATE_TEST_SUITE_P(Kinds, Reuse, ::testing::ValuesIn(kinds),
                         ::testing::PrintToStringParamName());

TEST(Adapters, EachHasItsOwnPrefixesAndNoneChangesTheBase) {
  Bench bench(adapted(), {});
  std::deque<Job> jobs;
  for (const uint32_t adapter : {1, 2, 0, 1}) {
    jobs.emplace_back(random_tokens(70, 1), 8).request.adapter = adapter;
    bench.add(jobs.back());
  }
  bench.drain();
  EXPECT_EQ(bench.core.stats().cached_tokens, 64);
  EXPECT_EQ(jobs[3].outcome.cached_tokens, 64);
  EXPECT_EQ(jobs[3].logprobs, jobs[0].logprobs);
  EXPECT_NE(jobs[0].logprobs, jobs[1].logprobs);
  EXPECT_NE(jobs[0].logprobs, jobs[2].logprobs);

  Job base(random_tokens(70, 1), 8);
  Bench(windowed(), {}).run(base);
  EXPECT_EQ(jobs[2].logprobs, base.logprobs);
}

}  // namespace
}  // namespace tenon
