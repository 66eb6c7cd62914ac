#include "core/sampling/sampler.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using Row = std::vector<float>;
using testing::fails_with;
constexpr float infinity = std::numeric_limits<float>::infinity();

TokenId sample_once(const SamplingOptions& options, Row row, uint32_t position = 0,
                    uint32_t choice = 0) {
  return Sampler(options, row.size(), {}, choice).sample(row, position);
}

std::vector<TokenId> reply(const SamplingOptions& options, const Row& row, uint32_t length,
                           uint32_t choice = 0) {
  Sampler sampler(options, row.size(), {}, choice);
  std::vector<TokenId> tokens;
  for (uint32_t position = 0; position < length; ++position) {
    Row copy = row;
    tokens.push_back(sampler.sample(copy, position));
  }
  return tokens;
}

/// Each token's count must be within 4.5 standard deviations of what its weight predicts.
void expect_frequencies(const std::vector<TokenId>& tokens, const std::vector<double>& weights) {
  std::vector<double> counts(weights.size());
  for (const TokenId token : tokens) ++counts.at(token);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const auto draws = static_cast<double>(tokens.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const double p = weights[i] / total;
    EXPECT_NEAR(counts[i], draws * p, 4.5 * std::sqrt(draws * p * (1 - p))) << "token " << i;
  }
}

Row logs_of(const std::vector<double>& weights) {
  Row row;
  for (const double weight : weights) row.push_back(static_cast<float>(std::log(weight)));
  return row;
}

constexpr uint32_t draws = 40000;

TEST(Sampler, NamesTheFieldThatIsOutOfRange) {
  const std::vector<std::pair<std::string_view, SamplingOptions>> cases{
      {"temperature", {.temperature = -1}},
      {"temperature", {.temperature = NAN}},
      {"temperature", {.temperature = infinity}},
      {"top_k", {.top_k = -1}},
      {"top_p", {.top_p = 1.5F}},
      {"top_p", {.top_p = NAN}},
      {"min_p", {.min_p = -0.1F}},
      {"repetition_penalty", {.repetition_penalty = 0}},
      {"frequency_penalty", {.frequency_penalty = 2.5F}},
      {"presence_penalty", {.presence_penalty = -3}},
      {"logit_bias", {.logit_bias = {{4, 1.F}}}},
      {"logit_bias", {.logit_bias = {{-1, 1.F}}}},
      {"logit_bias", {.logit_bias = {{0, NAN}}}},
      {"logit_bias", {.logit_bias = {{0, infinity}}}},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with([&] { sample_once(entry.second, Row(4)); }, {entry.first}));
  }
}

TEST(Sampler, ChecksSizes) {
  const std::vector<TokenId> prompt{9};
  Row row(3);
  EXPECT_TRUE(fails_with([&] { return Sampler({}, 4, prompt); }, {"prompt", "token 9"}));
  EXPECT_TRUE(fails_with([&] { return Sampler({}, 0, {}); }, {"vocabulary"}));
  EXPECT_TRUE(fails_with([&] { Sampler({}, 4, {}).sample(row, 0); }, {"3 logits", "of 4"}));
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  for (const float temperature : {0.F, 1.F}) {
    for (const size_t place : {0, 5, 1030, 1034}) {
      const SamplingOptions options{.temperature = temperature, .logit_bias = {{5, -infinity}}};
      const std::string token = fmt::format("token {} ", place);
      Row row(1035);
      row[place] = NAN;
      EXPECT_TRUE(fails_with([&] { sample_once(options, row); }, {token, "NaN"}));
      row[place] = infinity;
      EXPECT_TRUE(fails_with([&] { sample_once(options, row); }, {token, "infinite"}));
    }
    EXPECT_TRUE(fails_with([&] { sample_once({temperature}, Row(9, -infinity)); }, {"no token"}));
  }
}

TEST(Sampler, ExtremeSettingsLeaveTheBestToken) {
  const Row row{1, 3, -infinity, 2, -3e38F};
  const std::vector<SamplingOptions> cases{
      {.temperature = 0}, {.temperature = 1e-42F},
      {.top_k = 1},       {.top_p = 0},
      {.min_p = 1},       {.logit_bias = {{1, 3e38F}, {1, 3e38F}}},
  };
  for (const auto& options : cases) EXPECT_EQ(reply(options, row, 50), std::vector<TokenId>(50, 1));
}

TEST(Sampler, FrequencyAndPresenceCountTheReplyAlone) {
  const std::vector<TokenId> prompt{0, 0, 2};
  Sampler sampler({.temperature = 0,
                   .repetition_penalty = 2,
                   .frequency_penalty = 0.5F,
                   .presence_penalty = 0.25F},
                  4, prompt);
  const std::vector<Row> expected{{2, 20, -2, 1}, {2, 9.25F, -2, 1}, {2, 8.75F, -2, 1}};
  for (uint32_t step = 0; step < expected.size(); ++step) {
    Row row{4, 20, -1, 1};
    EXPECT_EQ(sampler.sample(row, step), 1);
    EXPECT_EQ(row, expected[step]);
  }
}

TEST(Sampler, FrequenciesFollowTheFilteredDistribution) {
  const Row row = logs_of({1, 8, 2, 0, 4, 5});
  expect_frequencies(reply({}, row, draws), {1, 8, 2, 0, 4, 5});
  expect_frequencies(reply({.temperature = 0.5F}, row, draws), {1, 64, 4, 0, 16, 25});
  expect_frequencies(reply({.top_k = 2}, row, draws), {0, 8, 0, 0, 0, 5});
  expect_frequencies(reply({.top_k = 100}, row, draws), {1, 8, 2, 0, 4, 5});
  expect_frequencies(reply({.top_p = 0.7F}, row, draws), {0, 8, 0, 0, 4, 5});
  expect_frequencies(reply({.min_p = 0.2F}, row, draws), {0, 8, 2, 0, 4, 5});
  expect_frequencies(reply({.logit_bias = {{1, -infinity}}}, row, draws), {1, 0, 2, 0, 4, 5});
}

TEST(Sampler, FrequenciesHoldAcrossALongRow) {
  std::vector<double> weights(203);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = i / 64 == 1 ? 0 : double(i % 5);
  expect_frequencies(reply({.seed = 1}, logs_of(weights), draws), weights);
}

TEST(Sampler, TiesAtABoundaryAreTreatedAlike) {
  const Row row = logs_of({2, 2, 6, 2, 1, 2});
  expect_frequencies(reply({.top_k = 2}, row, draws), {2, 2, 6, 2, 0, 2});
  // 0.6 of the mass takes the best token and two of the four that are tied.
  expect_frequencies(reply({.top_p = 0.6F}, row, draws), {1, 1, 6, 1, 0, 1});
  expect_frequencies(reply({.top_k = 1, .top_p = 0}, Row(7), draws), std::vector<double>(7, 1));
}

TEST(Sampler, ADrawDependsOnSeedChoiceAndPositionAlone) {
  const Row row(1000);
  const auto tokens = reply({.top_k = 3, .seed = 7}, row, 20, 1);
  EXPECT_EQ(sample_once({.top_k = 3, .seed = 7}, row, 13, 1), tokens[13]);
  EXPECT_NE(reply({.top_k = 3, .seed = 8}, row, 20, 1), tokens);
  EXPECT_NE(reply({.top_k = 3, .seed = 7}, row, 20, 2), tokens);
}

TEST(Sampler, NeighbouringKeysDrawIndependently) {
  const Row row(3);
  std::vector<TokenId> by_seed, by_choice, by_position;
  for (uint32_t i = 0; i < draws; i += 2) {
    by_seed.push_back(3 * sample_once({.seed = i}, row) + sample_once({.seed = i + 1}, row));
    by_choice.push_back(3 * sample_once({}, row, 0, i) + sample_once({}, row, 0, i + 1));
    by_position.push_back(3 * sample_once({}, row, i) + sample_once({}, row, i + 1));
  }
  for (const auto& pairs : {by_seed, by_choice, by_position}) {
    expect_frequencies(pairs, std::vector<double>(9, 1));
  }
}

}  // namespace
}  // namespace tenon
