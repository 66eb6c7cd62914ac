// The memory account, and an engine that lives within one.

#include <deque>
#include <future>

#include "core/engine/engine.hpp"
#include "core/engine/model/plan_memory.hpp"
#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::fails_with;
using testing::Job;
using testing::random_tokens;

constexpr uint64_t mib = 1 << 20;

class MemoryTest : public ::testing::Test {
 protected:
  ModelPlan plan(const Checkpoint& checkpoint, const ModelOptions& options, uint64_t others = 0) {
    return plan_model(checkpoint, options, policy, {}, {account, others});
  }

  uint64_t spare() const {
    return account->room_for_models() - account->used(MemoryUse::models) -
           account->used(MemoryUse::spare_cache);
  }

  std::shared_ptr<MemoryAccount> account = std::make_shared<MemoryAccount>(256 * mib);
  Reservation neighbour{account, MemoryUse::models};
  PlacementPolicy policy = testing::only_on(testing::load_backend("cpu-avx2"));
  Checkpoint dense = testing::tiny_checkpoint("q8_0");
};

TEST_F(MemoryTest, LargeRequestsCannotLockOutSmallOnesNorCachesEither) {
  neighbour.resize(100 * mib, "a model");
  Reservation cache(account, MemoryUse::spare_cache);
  EXPECT_FALSE(cache.try_resize(spare() + 1));
  EXPECT_TRUE(cache.try_resize(spare()));

  Reservation large(account, MemoryUse::requests);
  EXPECT_TRUE(fails_with([&] { large.resize(49 * mib, "the body"); }, {"the body", "64.0 MiB"}));
  EXPECT_TRUE(large.try_resize(48 * mib));
  neighbour.resize(account->room_for_models(), "a load");
  Reservation reply(account, MemoryUse::requests);
  while (reply.bytes() < mib) ASSERT_TRUE(reply.try_resize(reply.bytes() + 256));
}

TEST_F(MemoryTest, AJobOfManySequencesIsALargeRequest) {
  Engine engine(std::make_unique<Model>(plan(dense, {}), account));
  Reservation large(account, MemoryUse::requests);
  large.resize(48 * mib, "a body");
  const auto submit = [&](uint64_t job) {
    return engine.submit({.prompt = {1}, .owner = {.job = job}});
  };
  const std::shared_ptr<Sequence> first = submit(1);
  EXPECT_TRUE(fails_with([&] { submit(1); }, {"a further choice"}));
  EXPECT_NO_THROW(submit(2));
}

TEST_F(MemoryTest, RequestsYieldToModelsThatTakeMoreThanTheirRoom) {
  const uint64_t whole = account->request_allowance();
  Reservation models(account, MemoryUse::models);
  models.resize(account->room_for_models(), "a model");
  EXPECT_EQ(account->request_allowance(), whole);
  models.resize(account->room_for_models() + 20 * mib, "a model");
  EXPECT_EQ(account->request_allowance(), whole - 20 * mib);
  EXPECT_FALSE(Reservation(account, MemoryUse::requests).try_resize(whole / 4 * 3));
  models.resize(account->budget(), "a model");
  EXPECT_EQ(account->request_allowance(), 32 * mib);
}

TEST_F(MemoryTest, UnsetContextsFitTheBudgetTogether) {
  dense.config.context = 1 << 22;
  const uint32_t alone = plan(dense, {}).options.context;
  EXPECT_LE(reserved_bytes(plan(dense, {})), account->room_for_models());

  const Model first(plan(dense, {}, 1), account);
  const Model second(plan(dense, {}, 1), account);
  EXPECT_EQ(second.options().context, first.options().context);
  EXPECT_GT(first.options().context, alone / 4);
  EXPECT_LE(account->used(MemoryUse::models), account->room_for_models());

  neighbour.resize(spare() / 4, "a model");
  const Model third(plan(dense, {}, 1), account);
  EXPECT_LT(third.options().context, first.options().context);
  EXPECT_LE(account->used(MemoryUse::models), account->room_for_models());
}

uint32_t cached_in_second_round(Bench& bench) {
  uint32_t cached = 0;
  for (const uint32_t seed : {1, 2, 1, 2}) {
    Job job(random_tokens(225, seed), 1);
    bench.run(job);
    EXPECT_EQ(job.outcome.reason, FinishReason::length);
    cached += job.outcome.cached_tokens;
  }
  return cached;
}

TEST_F(MemoryTest, AnUnsetCacheBorrowsWhatIsSpareAndElseEvicts) {
  Bench roomy(dense, {.context = 256}, account);
  EXPECT_EQ(cached_in_second_round(roomy), 2 * 224);
  EXPECT_GT(account->used(MemoryUse::spare_cache), 0);

  Bench chosen(dense, {.context = 256, .cache_tokens = 256}, account);
  EXPECT_EQ(cached_in_second_round(chosen), 0);

  Bench crowded(dense, {.context = 256}, account);
  neighbour.resize(spare(), "a model");
  EXPECT_EQ(cached_in_second_round(crowded), 0);
}

TEST_F(MemoryTest, ALoadTakesBorrowedMemoryBackAndNoReplyChanges) {
  const Checkpoint hybrid = testing::tiny_hybrid_checkpoint("q8_0");
  Engine engine(std::make_unique<Model>(plan(hybrid, {.context = 256}), account));
  std::deque<Job> jobs;
  std::deque<std::promise<void>> ends;
  std::promise<void> has_borrowed;
  for (uint32_t seed = 0; seed < 3; ++seed) {
    Job& job = jobs.emplace_back(random_tokens(150, seed), 100, seed);
    job.request.on_finish = [&end = ends.emplace_back()](const Outcome&) { end.set_value(); };
    if (seed == 2) job.request.on_start = [&] { has_borrowed.set_value(); };
    engine.submit(job.with_tasks());
  }
  has_borrowed.get_future().wait();
  EXPECT_GT(account->used(MemoryUse::spare_cache), 0);

  neighbour.resize(account->room_for_models() - account->used(MemoryUse::models), "a model");
  const Model newcomer(plan(dense, {}), account);
  EXPECT_EQ(account->used(MemoryUse::spare_cache), 0);

  Bench quiet(hybrid, {});
  for (uint32_t seed = 0; seed < 3; ++seed) {
    ends[seed].get_future().wait();
    Job alone(random_tokens(150, seed), 100, seed);
    quiet.run(alone);
    EXPECT_TRUE(testing::same_bits(jobs[seed].logprobs, alone.logprobs));
  }
}

TEST_F(MemoryTest, AHybridKeepsEachChatsLatestStateBeforeSupersededAndCheapOnes) {
  constexpr uint32_t users = 10;
  Bench bench(testing::tiny_hybrid_checkpoint("q8_0"),
              {.cache_tokens = 1 << 15, .cache_states = 2 * users});
  std::vector<std::vector<TokenId>> chats(users, random_tokens(40, 0));
  for (uint32_t turn = 0; turn < 4; ++turn) {
    for (uint32_t user = 0; user < users; ++user) {
      const size_t known = chats[user].size();
      const std::vector<TokenId> question =
          random_tokens(turn == 0 ? 350 : 40, 1 + turn * users + user);
      chats[user].insert(chats[user].end(), question.begin(), question.end());
      Job job(chats[user], 20);
      bench.run(job);
      chats[user] = job.history();
      if (turn > 0) {
        EXPECT_GE(job.outcome.cached_tokens + 3 * page_tokens, known) << turn << ", " << user;
      }
      bench.run(Job(random_tokens(40, 1000 + turn * users + user), 1));
    }
  }
}

}  // namespace
}  // namespace tenon
