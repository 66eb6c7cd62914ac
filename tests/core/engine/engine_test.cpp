#include "core/engine/engine.hpp"

#include <deque>
#include <future>

#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Job;
using testing::random_tokens;

TEST(Engine, ServesManyThreadsAndCancelsWhatIsLeft) {
  std::deque<Job> jobs;
  for (int i = 0; i < 4; ++i) jobs.emplace_back(random_tokens(40, 1), 8);
  Job endless(random_tokens(3, 2), UINT32_MAX);
  {
    Engine engine(std::make_unique<Model>(testing::tiny_checkpoint("q8_0"),
                                          ModelOptions{.context = 1 << 20},
                                          testing::only_on(testing::load_backend("cpu-avx2"))));
    engine.submit(endless.with_tasks());
    std::vector<std::jthread> clients;
    clients.reserve(jobs.size());
    for (Job& job : jobs) {
      clients.emplace_back([&engine, &job] {
        auto done = std::make_shared<std::promise<void>>();
        job.request.on_finish = [done](const Outcome&) { done->set_value(); };
        engine.submit(job.with_tasks());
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
