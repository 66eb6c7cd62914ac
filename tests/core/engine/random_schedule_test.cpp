// Whatever arrives, leaves or is evicted around it, a request gets the bits that it gets alone.

#include <deque>
#include <random>

#include "tests/core/engine/jobs.hpp"

namespace tenon {
namespace {

using testing::Bench;
using testing::Job;

constexpr uint32_t short_context = 160;

/// A seeded run of requests against a cache that holds few of them.
class Traffic {
 public:
  Traffic(const Checkpoint& checkpoint, uint32_t seed)
      : random_(seed), crowded_(checkpoint, options()) {}

  void run(size_t requests) {
    while (jobs_.size() < requests || !crowded_.core.idle()) {
      if (jobs_.size() < requests && below(5) == 0) arrive();
      if (!sequences_.empty() && below(12) == 0) sequences_[below(sequences_.size())]->cancel();
      crowded_.core.step();
    }
    crowded_.drain();
  }

  const std::deque<Job>& jobs() const { return jobs_; }
  EngineStats stats() const { return crowded_.core.stats(); }
  KvType kv_type() const { return crowded_.model.options().kv_type; }

 private:
  uint32_t below(size_t end) { return static_cast<uint32_t>(random_() % end); }

  ModelOptions options() {
    return {.context = short_context,
            .kv_type = static_cast<KvType>(below(kv_type_names.size())),
            .step_rows = 16 + below(64),
            .prompt_rows = 1 + below(16),
            .cache_tokens = short_context + 32 * below(3),
            .cache_states = min_cache_states + below(4)};
  }

  /// Half of the prompts go on from some point of an earlier conversation.
  void arrive() {
    std::vector<TokenId> prompt;
    if (!jobs_.empty() && below(2) == 0) {
      prompt = jobs_[below(jobs_.size())].history();
      prompt.resize(std::min<size_t>(prompt.size(), 32 + below(68)));
    }
    for (uint32_t count = 1 + below(40); count > 0; --count) prompt.push_back(below(100));

    Job& job = jobs_.emplace_back(prompt, 1 + below(50), random_());
    job.generate.sampling.temperature = below(2) == 0 ? 0 : 0.9F;
    job.request.adapter = below(4) == 0 ? 1 : 0;
    job.request.owner.job = below(3);
    job.request.reuse_cache = below(8) > 0;
    // Among a few tokens the context repeats, so that drafts are made.
    if (below(2) == 0) job.generate.sampling.logit_bias = {{1, 30.0F}, {2, 30.0F}};
    sequences_.push_back(crowded_.add(jobs_.back()));
  }

  std::mt19937 random_;
  std::deque<Job> jobs_;
  Bench crowded_;
  std::vector<std::shared_ptr<Sequence>> sequences_;
};

void expect_as_alone(const Job& job, Bench& quiet) {
  EXPECT_EQ(job.finishes, 1);
  const bool was_cancelled = job.outcome.reason == FinishReason::cancelled;
  EXPECT_TRUE(was_cancelled || job.outcome.reason == FinishReason::length);
  if (was_cancelled && job.reply.empty()) return;

  Job alone(job.request.prompt, was_cancelled ? job.reply.size() : job.generate.max_tokens);
  alone.generate.sampling = job.generate.sampling;
  alone.request.adapter = job.request.adapter;
  alone.request.reuse_cache = false;
  quiet.run(alone);
  EXPECT_EQ(job.reply, alone.reply);
  EXPECT_TRUE(testing::same_bits(job.logprobs, alone.logprobs));
}

TEST(RandomSchedule, ChangesNoBit) {
  for (const auto make :
       {testing::tiny_checkpoint, testing::tiny_moe_checkpoint, testing::tiny_hybrid_checkpoint}) {
    Checkpoint checkpoint = make("q8_0");
    checkpoint.adapters.push_back(testing::random_adapter(checkpoint, "adapter", 1));
    EngineStats seen;
    size_t cut_short = 0;
    for (uint32_t seed = 0; seed < 3; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", checkpoint.config.family, seed));
      Traffic traffic(checkpoint, seed);
      traffic.run(14);
      Bench quiet(checkpoint,
                  {.context = short_context, .kv_type = traffic.kv_type(), .draft_tokens = 0});
      for (const Job& job : traffic.jobs()) {
        expect_as_alone(job, quiet);
        cut_short += job.outcome.reason == FinishReason::cancelled && !job.reply.empty() ? 1 : 0;
      }
      seen.preemptions += traffic.stats().preemptions;
      seen.cached_tokens += traffic.stats().cached_tokens;
      seen.drafted_tokens += traffic.stats().drafted_tokens;
    }
    // Otherwise the schedule was too kind to show anything.
    EXPECT_GT(cut_short, 0);
    EXPECT_GT(seen.preemptions, 0);
    EXPECT_GT(seen.cached_tokens, 0);
    EXPECT_GT(seen.drafted_tokens, 0);
  }
}

}  // namespace
}  // namespace tenon
