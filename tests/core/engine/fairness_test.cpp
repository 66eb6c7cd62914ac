// Jobs take turns. Waits are counted in steps and rows, never in time.

#include <algorithm>
#include <deque>
#include <thread>

#include "core/engine/scheduler/step_budget.hpp"
#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::Job;
using testing::random_tokens;

void add_choices(Bench& bench, std::deque<Job>& jobs, uint32_t count, uint32_t max_tokens) {
  for (uint32_t choice = 0; choice < count; ++choice) {
    Job& job = jobs.emplace_back(random_tokens(40, 1), max_tokens);
    job.generate.choice = choice;
    job.request.owner.job = 1;
    job.generate.speculates = false;
    bench.add(jobs.back());
  }
}

void run_steps(Bench& bench, int count) {
  while (count-- > 0) bench.core.step();
}

TEST(Fairness, AShortRequestOvertakesAPromptThatDoesNotFit) {
  Bench bench({.context = 600, .step_rows = 32});
  Job first(random_tokens(400, 1), 1);
  Job second(random_tokens(400, 2), 1);
  Job question(random_tokens(10, 3), 1);
  bench.add(first);
  bench.add(second);
  run_steps(bench, 2);
  bench.add(question);
  run_steps(bench, 1);
  EXPECT_EQ(question.finishes, 1);
  EXPECT_EQ(second.starts, 0);
  bench.drain();
}

TEST(Fairness, AnOvertakenPromptStartsOnceOnlyItsOvertakersAreInTheWay) {
  Bench bench({.context = 600, .step_rows = 32, .draft_tokens = 0});
  Job first(random_tokens(400, 1), 1);
  Job second(random_tokens(590, 2), 1);
  Job endless(random_tokens(10, 3), UINT32_MAX);
  for (const Job* job : {&first, &second, &endless}) bench.add(*job);
  while (first.finishes == 0) bench.core.step();
  EXPECT_GT(endless.reply.size(), 5);
  run_steps(bench, 1);
  EXPECT_EQ(second.starts, 1);
  bench.drain();
  EXPECT_EQ(endless.reply.size(), 590);
}

TEST(Fairness, AJobOfManyChoicesGivesUpWhatAnotherNeeds) {
  const std::vector<std::pair<Checkpoint, ModelOptions>> scarcities{
      {testing::tiny_hybrid_checkpoint("q8_0"), {.cache_tokens = 1 << 14, .cache_states = 16}},
      {testing::tiny_checkpoint("q8_0"), {.max_sequences = 4, .cache_tokens = 1 << 14}},
      {testing::tiny_checkpoint("q8_0"), {.context = 256}}};
  for (const auto& [checkpoint, options] : scarcities) {
    Bench bench(checkpoint, options);
    std::deque<Job> choices;
    add_choices(bench, choices, 40, 20);
    run_steps(bench, 5);
    ASSERT_GT(bench.core.stats().waiting, 0);
    Job question(random_tokens(40, 2), 1);
    bench.add(question);
    run_steps(bench, 1);
    EXPECT_EQ(question.finishes, 1);
    bench.drain();
    for (const Job& choice : choices) EXPECT_EQ(choice.reply.size(), 20);
  }
}

TEST(Fairness, ManyChoicesTakeABoundedShareOfEachStep) {
  Bench bench({.cache_tokens = 1 << 16, .cache_states = 256});
  std::deque<Job> choices;
  add_choices(bench, choices, 128, 10);
  bench.drain();
  const EngineStats stats = bench.core.stats();
  EXPECT_EQ(stats.generated_tokens, 128 * 10);
  EXPECT_EQ(stats.cached_tokens, 127 * 32);
  // One free row and five units of work for each other one. First tokens come from prefill.
  EXPECT_LE(stats.generated_tokens - 128, (1 + 128 / 5) * stats.steps);
}

TEST(Fairness, AStreamOfShortPromptsDoesNotStarveALongOne) {
  Bench bench({.step_rows = 64, .prompt_rows = 32, .cache_tokens = 4096});
  Job book(random_tokens(320, 1), 1);
  bench.add(book);
  std::deque<Job> questions;
  for (uint32_t step = 0; step < 100 && book.finishes == 0; ++step) {
    bench.add(questions.emplace_back(random_tokens(16, 2 + step), 1));
    bench.core.step();
  }
  EXPECT_EQ(book.finishes, 1);
  bench.drain();
}

TEST(Fairness, APromptGetsItsLogitsBesideMoreRepliesThanAStepHasRowsOfThem) {
  const Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  ModelPlan plan = plan_model(checkpoint, {.cache_tokens = 1 << 14, .draft_tokens = 0},
                              testing::only_on(testing::load_backend("cpu-avx2")));
  plan.step_outputs = 8;
  Model model(std::move(plan), nullptr);
  EngineCore core(model);
  std::deque<Job> jobs;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const Job& job = jobs.emplace_back(random_tokens(10, seed), 500);
    core.add(std::make_shared<Sequence>(job.with_tasks(), model));
    for (int step = 0; step < 20; ++step) core.step();
    EXPECT_FALSE(job.reply.empty()) << "beside " << seed;
  }
  core.cancel_all();
}

TEST(StepBudget, RowsCostMoreDeepInAPrompt) {
  const Bench bench({});
  const auto rows_at = [&](uint32_t position, StepBudget::Use use) {
    return StepBudget(bench.model, use).grant({position, 1000, 999});
  };
  using enum StepBudget::Use;
  EXPECT_EQ(rows_at(0, shared), 128);
  EXPECT_EQ(rows_at(3 * 1024, shared), 32);
  EXPECT_EQ(rows_at(100 * 1024, shared), 16);
  EXPECT_EQ(rows_at(1024, alone), 512);
  EXPECT_EQ(rows_at(3 * 1024, alone), 256);
  EXPECT_EQ(rows_at(100 * 1024, alone), 128);
}

TEST(StepBudget, ScoredRowsCostMoreWithAWideVocabulary) {
  const Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  ModelPlan plan = plan_model(checkpoint, {}, testing::only_on(testing::load_backend("cpu-avx2")));
  plan.config.hidden = plan.config.vocabulary / 10;
  const Model model(std::move(plan), nullptr);
  const auto rows_for = [&](uint32_t rows_without_output) {
    return StepBudget(model, StepBudget::Use::shared).grant({0, 500, rows_without_output});
  };
  EXPECT_EQ(rows_for(499), 128);
  EXPECT_EQ(rows_for(28), 28 + 50);
  EXPECT_EQ(rows_for(0), 64);
}

/// Each of its masks takes ten whole time slices.
class SlowConstraint final : public Constraint {
 public:
  bool prepare(Deadline deadline) override {
    if (slices_left_ == 0) return true;
    std::this_thread::sleep_until(deadline);
    return --slices_left_ == 0;
  }
  void restrict(std::span<float> /*logits*/) override { EXPECT_EQ(slices_left_, 0); }
  void accept(TokenId /*token*/) override { slices_left_ = 10; }
  size_t bytes() const override { return 0; }
  void trim() override {}

 private:
  int slices_left_ = 10;
};

TEST(Fairness, AReplyGoesOnWhileAnothersMaskIsFound) {
  Bench bench({.draft_tokens = 0});
  Job costly(random_tokens(5, 1), 3);
  costly.generate.constraint = std::make_shared<SlowConstraint>();
  Job plain(random_tokens(5, 2), 25);
  bench.add(costly);
  bench.add(plain);
  run_steps(bench, 25);
  EXPECT_EQ(plain.finishes, 1);
  EXPECT_EQ(costly.finishes, 0);
  bench.drain();
  EXPECT_EQ(costly.reply.size(), 3);
}

/// Each mask is one piece of work that ignores its deadline, as a single costly token does.
class OverrunningConstraint final : public Constraint {
 public:
  explicit OverrunningConstraint(int& masks) : masks_(masks) {}

  bool prepare(Deadline deadline) override {
    if (std::exchange(is_ready_, true)) return true;
    ++masks_;
    // Longer than what is left for all the others, however slow the machine's steps are.
    std::this_thread::sleep_for(32 * (deadline - std::chrono::steady_clock::now()));
    return true;
  }
  void restrict(std::span<float> /*logits*/) override {}
  void accept(TokenId /*token*/) override { is_ready_ = false; }
  size_t bytes() const override { return 0; }
  void trim() override {}

 private:
  int& masks_;
  bool is_ready_ = false;
};

TEST(Fairness, TheOverrunsOfManyGrammarsDoNotAddUpInOneStep) {
  Bench bench({.draft_tokens = 0});
  int masks = 0;
  std::deque<Job> jobs;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    Job& job = jobs.emplace_back(random_tokens(5, seed), 2);
    job.generate.constraint = std::make_shared<OverrunningConstraint>(masks);
    bench.add(job);
  }
  while (!bench.core.idle()) {
    bench.core.step();
    EXPECT_LE(std::exchange(masks, 0), 4);
  }
  for (const Job& job : jobs) EXPECT_EQ(job.reply.size(), 2);
}

}  // namespace
}  // namespace tenon
