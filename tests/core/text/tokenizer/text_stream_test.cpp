#include "core/text/tokenizer/text_stream.hpp"

#include <random>
#include <set>

#include <gtest/gtest.h>

#include "tests/core/text/tokenizer/small_vocabulary.hpp"

namespace tenon {
namespace {

using Parts = std::vector<std::string>;

struct TextStreamTest : ::testing::Test, testing::SmallVocabulary {
  /// What each token releases, then what the end does.
  Parts run(const std::vector<TokenId>& ids, Parts stops = {}, bool starts_text = false) {
    TextStream stream(tokenizer, std::move(stops), starts_text);
    Parts parts;
    parts.reserve(ids.size() + 1);
    for (const TokenId id : ids) parts.emplace_back(stream.push(id));
    parts.emplace_back(stream.finish());
    stopped = stream.stopped();
    return parts;
  }

  Tokenizer tokenizer{spec};
  bool stopped = false;
};

TEST_F(TextStreamTest, HoldsBackASplitCharacter) {
  EXPECT_EQ(run({a, 0xE2, 0x82, eos, 0xAC}), (Parts{"a", "", "", "", "€", ""}));
}

TEST_F(TextStreamTest, ReplacesInvalidBytes) {
  EXPECT_EQ(run({0xFF, 0xE2, 0x82, a, 0xF0, 0x9F}),
            (Parts{"\uFFFD", "", "", "\uFFFDa", "", "", "\uFFFD"}));
}

TEST_F(TextStreamTest, DropsOneLeadingSpaceOnlyWhereATextStarts) {
  EXPECT_EQ(run({bos, space, space_a}, {}, true), (Parts{"", "", " a", ""}));
  EXPECT_EQ(run({space_a}), (Parts{" a", ""}));
}

TEST_F(TextStreamTest, StopStringPrintsNothing) {
  EXPECT_EQ(run({'E', 'N', 'D', a}, {"END"}), (Parts{"", "", "", "", ""}));
  EXPECT_TRUE(stopped);
}

TEST_F(TextStreamTest, StartOfAStopStringIsReleasedAtTheEnd) {
  EXPECT_EQ(run({'E', 'N'}, {"END", ""}), (Parts{"", "", "EN"}));
  EXPECT_FALSE(stopped);
}

TEST_F(TextStreamTest, StopStringInsideATokenKeepsWhatCameBefore) {
  EXPECT_EQ(run({question_end}, {"END"}), (Parts{"?", ""}));
  EXPECT_EQ(run({question_end}, {"N", "EN"}), (Parts{"?", ""}));
  EXPECT_TRUE(stopped);
}

TEST_F(TextStreamTest, StopStringNeverCutsACharacter) {
  EXPECT_EQ(run({0xC3, 0xA9, 0xC3, 0xA8}, {"è", "\xA9"}), (Parts{"", "é", "", "", ""}));
}

std::string cut_at_first_completed(const std::string& text, const Parts& stops) {
  for (size_t end = 0; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST_F(TextStreamTest, JoinedPartsAreTheWholeReplyUpToTheStop) {
  std::mt19937 random(1);
  const std::vector<TokenId> pool{a, a, b, ab, ab, space_a, eos, 0xC3, 0xA9};
  for (int round = 0; round < 3000; ++round) {
    std::vector<TokenId> ids(random() % 20);
    for (TokenId& id : ids) id = pool[random() % pool.size()];
    Parts stops(random() % 3);
    for (std::string& stop : stops) {
      for (size_t n = 2 + random() % 4; n > 0; --n) stop += "ab"[random() % 2];
    }
    std::string joined;
    for (const std::string& part : run(ids, stops, true)) joined += part;
    ASSERT_EQ(joined, cut_at_first_completed(tokenizer.decode(ids), stops));
  }
}

TEST_F(TextStreamTest, KeepsOneBufferOnceWarm) {
  TextStream stream(tokenizer, {std::string(100, 'a') + "!"}, false);
  std::set<const char*> buffers;
  for (int i = 0; i < 20'000; ++i) {
    const std::string_view part = stream.push(i % 150 == 0 ? question_end : a);
    if (i > 1000) buffers.insert(part.data());
  }
  EXPECT_EQ(buffers.size(), 1U);
}

}  // namespace
}  // namespace tenon
