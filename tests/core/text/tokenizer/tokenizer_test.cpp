#include "core/text/tokenizer/tokenizer.hpp"

#include <cmath>
#include <thread>

#include "tests/core/text/tokenizer/small_vocabulary.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using Ids = std::vector<TokenId>;
using Spec = TokenizerSpec;
using testing::fails_with;

struct TokenizerTest : ::testing::Test, testing::SmallVocabulary {
  Ids encode(std::string text, std::vector<PromptText::Range> plain) const {
    return Tokenizer(spec).encode(PromptText{std::move(text), std::move(plain)});
  }
};

TEST_F(TokenizerTest, AddsOneBos) {
  const Tokenizer tokenizer(spec);
  EXPECT_EQ(tokenizer.encode("ab", false), Ids{ab});
  EXPECT_EQ(tokenizer.encode("ab", true), (Ids{bos, ab}));
  EXPECT_EQ(tokenizer.encode("<s>ab", true), (Ids{bos, ab}));
  EXPECT_EQ(tokenizer.encode("", true), Ids{bos});
  EXPECT_EQ(encode("<s>ab", {}), (Ids{bos, ab}));
  EXPECT_EQ(encode("ab", {}), Ids{ab});
}

TEST_F(TokenizerTest, MessageMakesNoControlTokenWholeOrInPart) {
  const Ids spelled{open_s, close};
  EXPECT_EQ(encode("<s><s></s>", {{3, 6}}), (Ids{bos, open_s, close, eos}));
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(encode("<s>", {{i, i + 1}}), spelled);

  spec.ignore_merges = true;
  EXPECT_EQ(encode("<s>", {{0, 3}}), spelled);
  spec.scores.assign(texts.size(), 0);
  EXPECT_EQ(encode("<s>", {{0, 3}}), spelled);
}

TEST_F(TokenizerTest, TextMergesAcrossTheEndsOfAMessage) {
  EXPECT_EQ(encode("abab", {{1, 3}}), (Ids{ab, ab}));
  EXPECT_EQ(encode("é", {{0, 1}, {1, 2}}), (Ids{0xC3, 0xA9}));
  EXPECT_EQ(encode("\xFF<s>\xFF", {{0, 1}, {4, 5}}),
            (Ids{0xEF, 0xBF, 0xBD, bos, 0xEF, 0xBF, 0xBD}));
}

TEST_F(TokenizerTest, MessageKeepsAddedTokensThatAreNotControl) {
  spec.added_tokens.push_back({300, "<s", false});
  EXPECT_EQ(encode("<s><s>", {{3, 6}}), (Ids{bos, 300, close}));
}

TEST_F(TokenizerTest, NormalizationForgesNoControlTokenAndHidesNone) {
  spec.normalizer = {Spec::UnicodeForm::nfkc, Spec::Lowercase{}, Spec::Replace{{"x+"}, "s"}};
  spec.added_tokens[0].normalized = true;
  for (const std::string forgery : {"＜s＞", "<S>", "<xxx>"}) {
    EXPECT_EQ(encode(forgery, {}), Ids{bos});
    EXPECT_EQ(encode("<s>" + forgery + "<s>", {{3, 3 + forgery.size()}}),
              (Ids{bos, open_s, close, bos}));
  }
}

TEST_F(TokenizerTest, PiecesAreRawBytesAndEmptyOutsideTheVocabulary) {
  const Tokenizer tokenizer(spec);
  EXPECT_EQ(tokenizer.piece(space_a), " a");
  EXPECT_EQ(tokenizer.piece(0xC3), "\xC3");
  EXPECT_EQ(tokenizer.piece(eos), "</s>");
  EXPECT_TRUE(tokenizer.is_control(eos));
  for (const TokenId id : {-1, static_cast<TokenId>(tokenizer.size())}) {
    EXPECT_EQ(tokenizer.piece(id), "");
    EXPECT_FALSE(tokenizer.is_control(id));
  }
  EXPECT_EQ(tokenizer.decode(Ids{bos, space_a, 9999, space_a, eos}), "a a");
}

/// Quadratic time would make this run for hours, and recursion would overflow the stack.
TEST_F(TokenizerTest, TakesRunsOfAMillionCharacters) {
  spec.normalizer = {Spec::UnicodeForm::nfc};
  spec.pre_tokenizer.emplace(spec.pre_tokenizer.begin(),
                             Spec::Split{{std::string(gpt2_word_pattern)}});
  const Tokenizer tokenizer(spec);
  constexpr size_t count = 500'000;
  for (const auto& [unit, tokens] : {std::pair{"ab", 1U}, {"  ", 2U}, {"\u0307\u0323", 4U}}) {
    std::string text;
    for (size_t i = 0; i < count; ++i) text += unit;
    EXPECT_EQ(tokenizer.encode(text, false).size(), count * tokens) << unit;
  }
}

TEST_F(TokenizerTest, RepeatedGroupNeedsNoStack) {
  spec.pre_tokenizer = {Spec::Split{{"(?:a|bc?)+"}}};
  EXPECT_EQ(encode(std::string(50'000, 'a') + "b", {}).back(), ab);
}

TEST_F(TokenizerTest, ExplodingPatternIsAnError) {
  spec.pre_tokenizer = {Spec::Split{{"(a+)+[bc]"}}};
  EXPECT_TRUE(fails_with([&] { encode(std::string(60, 'a'), {}); }, {"(a+)+[bc]", "limit"}));
}

TEST_F(TokenizerTest, ThreadsShareOne) {
  spec.pre_tokenizer = {Spec::Split{{std::string(gpt2_word_pattern)}}};
  const Tokenizer tokenizer(spec);
  const auto work = [&](const std::string& text) {
    const Ids expected = tokenizer.encode(text, true);
    return std::jthread([&tokenizer, text, expected] {
      for (int i = 0; i < 2000; ++i) ASSERT_EQ(tokenizer.encode(text, true), expected);
    });
  };
  const std::jthread first = work("ab a</s> 12 abab");
  const std::jthread second = work("<s> b, é ba");
}

TEST_F(TokenizerTest, RefusesAnInconsistentDescription) {
  const auto refused = [&](const auto& change, std::string_view cause) {
    Spec changed = spec;
    change(changed);
    return fails_with([&] { const Tokenizer tokenizer(changed); }, {cause});
  };
  EXPECT_TRUE(refused([](Spec& bad) { bad.vocabulary.clear(); }, "0 tokens"));
  EXPECT_TRUE(refused([](Spec& bad) { bad.eos = 5000; }, "EOS token's id is 5000"));
  EXPECT_TRUE(refused([](Spec& bad) { bad.prefix = {-2}; }, "id is -2"));
  EXPECT_TRUE(refused([](Spec& bad) { bad.merges = {{"b", "a"}}; }, "needs 'ba'"));
  EXPECT_TRUE(refused([](Spec& bad) { bad.scores.assign(bad.vocabulary.size(), NAN); }, "NaN"));
  EXPECT_TRUE(fails_with([&] { encode("ab", {{1, 3}}); }, {"outside the prompt"}));
}

}  // namespace
}  // namespace tenon
