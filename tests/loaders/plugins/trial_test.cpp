#include "loaders/plugins/trial.hpp"

#include <vector>

#include <gtest/gtest.h>

#include "tests/support/test_backends.hpp"

namespace tenon {
namespace {

using Times = std::vector<double>;
using Kind = TrialResult::Kind;

/// The first entrant slows down as the trial goes on. Each other has its times by these factors,
/// in turn.
TrialResult judge_factors(const std::vector<Times>& factors) {
  std::vector<Times> seconds(factors.size() + 1);
  for (size_t round = 0; round < 40; ++round) {
    seconds[0].push_back(1 + static_cast<double>(round));
    for (size_t i = 0; i < factors.size(); ++i)
      seconds[i + 1].push_back(seconds[0].back() * factors[i][round % factors[i].size()]);
  }
  return judge_times(seconds);
}

TEST(Trial, TheFastestWinsThoughTheMachineDriftsAndStumbles) {
  const TrialResult result = judge_factors({{0.9}, {0.8, 0.8, 0.8, 0.8, 0.8, 0.8, 9}, {1.2}});
  EXPECT_EQ(result.kind, Kind::timed);
  EXPECT_EQ(result.winner, 2);
  EXPECT_NEAR(result.speedup, 1.5, 1e-9);
}

TEST(Trial, TheDefaultStaysUnlessAnotherIsClearlyFaster) {
  for (const Times& factors : {Times{0.99}, Times{0.95, 0.95, 1.05}, Times{1.1}}) {
    const TrialResult result = judge_factors({factors});
    EXPECT_EQ(result.kind, Kind::timed);
    EXPECT_EQ(result.winner, 0);
  }
}

TEST(Trial, ScatteredTimesDecideNothing) {
  const TrialResult result = judge_factors({{0.3, 0.6, 0.9}});
  EXPECT_EQ(result.kind, Kind::noisy);
  EXPECT_EQ(result.winner, 0);
}

TEST(Trial, TheFasterLosesIfItsBitsDiffer) {
  const std::vector backends{testing::load_backend("cpu-avx2"), testing::load_backend("reference")};
  const TrialResult result = run_trial(backends, Phase::prefill, 1);
  EXPECT_EQ(result.kind, Kind::other_bits);
  EXPECT_EQ(result.winner, 1);
}

}  // namespace
}  // namespace tenon
