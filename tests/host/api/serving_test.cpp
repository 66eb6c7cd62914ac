// What a server needs of the API: logprobs, several replies, and figures.

#include <cmath>

#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

TEST(Serving, LogprobsPrecedeTheirTokensAndAgreeWithTheLogits) {
  const api::Model model = load();
  std::string events;
  Tokens all{greeting.front()};
  std::vector<float> chosen;
  const auto note = [&](char event) { return !(events += event).empty(); };
  const api::Callbacks callbacks{
      .on_token = [&](api::Token token,
                      std::string_view) { return token == TENON_NO_TOKEN || note('t'); },
      .on_start = [&] { return note('s'); },
      .on_logprobs =
          [&](const tenon_logprobs& given) {
            EXPECT_EQ(given.position, all.size());
            EXPECT_EQ(given.top_count, 2);
            EXPECT_GE(given.top[0].logprob, std::max(given.top[1].logprob, given.chosen.logprob));
            all.push_back(given.chosen.token);
            chosen.push_back(given.chosen.logprob);
            return note('l');
          }};
  const api::GenerateOptions options{
      .max_tokens = 2, .ignore_end = true, .prompt_logprobs = true, .top_logprobs = 2};
  model.generate(greeting, options, callbacks).wait();
  EXPECT_EQ(events, "slllltlt");

  const std::vector<float> logits = logits_of(model, all);
  const size_t vocabulary = model.info().vocabulary;
  for (size_t row = 0; row < chosen.size(); ++row) {
    double sum = 0;
    for (size_t id = 0; id < vocabulary; ++id) sum += std::exp(logits[row * vocabulary + id]);
    EXPECT_NEAR(chosen[row], logits[row * vocabulary + all[row + 1]] - std::log(sum), 1e-5);
  }
}

TEST(Serving, AnEndTokenHasLogprobsOnlyOnRequest) {
  const api::Model model = load({.script = "ok"});
  for (const bool asks : {false, true}) {
    uint32_t scored = 0;
    const api::Callbacks callbacks{
        .on_logprobs = [&](const tenon_logprobs& /*given*/) { return ++scored > 0; }};
    api::GenerateOptions options{.sampling = model.sampling(), .end_logprobs = asks};
    options.sampling->temperature = 0;
    const api::Result result = model.generate(greeting, options, callbacks).wait();
    EXPECT_EQ(result.reason, TENON_FINISH_END_TOKEN);
    EXPECT_EQ(scored, result.generated_tokens - (asks ? 0 : 1));
  }
}

TEST(Serving, APromptAloneSamplesNothing) {
  const Reply reply = generate(load(), greeting, {.prompt_only = true});
  EXPECT_EQ(reply.result.reason, TENON_FINISH_LENGTH);
  EXPECT_EQ(reply.result.generated_tokens, 0);
}

TEST(Serving, EachChoiceOfASeedIsItsOwnReply) {
  const api::Model model = load();
  const auto reply = [&](uint64_t choice) {
    api::GenerateOptions options{
        .max_tokens = 24, .sampling = model.sampling(), .ignore_end = true};
    options.sampling->choice = choice;
    return generate(model, greeting, options).tokens;
  };
  EXPECT_EQ(reply(1), reply(1));
  EXPECT_NE(reply(1), reply(0));
  EXPECT_TRUE(throws([&] { reply(1ULL << 32); }, TENON_ERROR_INVALID_ARGUMENT, "choice"));
}

TEST(Serving, OptionsThatWouldDoNothingAreRefused) {
  const api::Model model = load();
  EXPECT_TRUE(throws([&] { generate(model, greeting, {.top_logprobs = 1}); },
                     TENON_ERROR_INVALID_ARGUMENT, "on_logprobs"));
  EXPECT_TRUE(throws([&] { generate(model, greeting, {.adapter = "french"}); },
                     TENON_ERROR_NOT_FOUND, "no adapter named 'french'"));
}

TEST(Serving, FiguresAreUpToDateOnceARequestHasEnded) {
  const api::Model model = load({}, {{"context", "128"}});
  EXPECT_EQ(model.memory().cache_bytes, 0);
  const Tokens prompt(70, 'a');
  for (int turn = 0; turn < 2; ++turn)
    generate(model, prompt, {.max_tokens = 3, .ignore_end = true});

  const tenon_model_stats stats = model.stats();
  EXPECT_EQ(stats.running_requests + stats.waiting_requests + stats.held_pages, 0);
  EXPECT_EQ(stats.cached_pages, 2);
  EXPECT_EQ(stats.free_pages, 2);
  EXPECT_EQ(stats.prompt_tokens, 140);
  EXPECT_EQ(stats.cached_tokens, 64);
  EXPECT_EQ(stats.generated_tokens, 6);
  EXPECT_EQ(stats.steps, 6);

  const tenon_memory memory = model.memory(0);
  EXPECT_EQ(memory.weight_bytes, model.info().weight_bytes);
  EXPECT_EQ(memory.cache_bytes * 4, memory.cache_limit_bytes * 3);
  EXPECT_TRUE(throws([&] { model.memory(1); }, TENON_ERROR_INVALID_ARGUMENT, "no device 1"));
}

TEST(Serving, AnEstimateIsWhatALoadThenTakes) {
  const TinyModelFolder folder;
  const api::Runtime runtime(runtime_options());
  const api::LoadOptions options{.settings = {{"cache_tokens", "9000"}}};
  const tenon_estimate estimate = runtime.estimate_model(folder.path(), options);
  const tenon_memory loaded = runtime.load_model(folder.path(), options).memory();
  EXPECT_EQ(estimate.weight_bytes, loaded.weight_bytes);
  EXPECT_EQ(estimate.cache_limit_bytes, loaded.cache_limit_bytes);
  EXPECT_TRUE(throws(
      [&] {
        runtime.load_model(folder.path(),
                           {.settings = {{"memory_limit", "1M"}, {"step_rows", "65536"}}});
      },
      TENON_ERROR_OUT_OF_MEMORY, "only 1.0 MiB"));
}

TEST(Serving, ATokensBytesNeedNotBeACharacter) {
  const api::Tokenizer tokenizer = load().tokenizer();
  EXPECT_EQ(tokenizer.token_bytes(0xE2), "\xE2");
  EXPECT_EQ(tokenizer.tokenize(tokenizer.token_bytes(TinyModel::eos), false),
            Tokens{TinyModel::eos});
  EXPECT_EQ(tokenizer.token_bytes(1 << 20), "");
}

}  // namespace
}  // namespace tenon::testing
