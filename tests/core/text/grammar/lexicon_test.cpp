#include "core/text/grammar/lexicon.hpp"

#include <cmath>
#include <random>

#include "core/text/grammar/constraint.hpp"
#include "tests/core/text/grammar/compiled.hpp"

namespace tenon::grammar {
namespace {

/// Each byte, and random strings of the pieces that matter to JSON. Some are repeated.
std::vector<std::string> random_vocabulary(std::mt19937& random) {
  const std::vector<std::string> pieces{"a",
                                        "b",
                                        "bb",
                                        "é",
                                        "\xC3",
                                        " ",
                                        "\"",
                                        "\\",
                                        "\n",
                                        "1",
                                        ",",
                                        ":",
                                        "{",
                                        "}",
                                        "[",
                                        "]",
                                        "<",
                                        "q>",
                                        std::string(31, 'a')};
  std::vector<std::string> tokens{""};
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  while (tokens.size() < 1500) {
    std::string& token = tokens.emplace_back();
    for (size_t count = 1 + random() % 4; count > 0; --count)
      token += pieces[random() % pieces.size()];
  }
  return tokens;
}

TEST(Lexicon, AllowsJustTheTokensThatTheMatcherSurvives) {
  std::mt19937 random(1);
  const std::vector<std::string> tokens = random_vocabulary(random);
  const Lexicon lexicon(tokens);
  for (
      const char* schema :
      {R"({"items": {}})", R"({"items": {"minLength": 3, "maxLength": 40}, "minItems": 9})",
       R"({"items": {"anyOf": [{"maxLength": 2}, {"const": "abbbbb"}, {"pattern": "b.{0,5}$"}]}})"}) {
    for (const Coverage coverage : {Coverage::in_order, Coverage::complete}) {
      const Compiled compiled(schema, true, coverage);
      Matcher matcher(compiled.grammar, compiled.root);
      const auto constraint = make_constraint(lexicon, compiled.grammar, compiled.root);
      for (int step = 0; step < 150 && !matcher.is_complete(matcher.start()); ++step) {
        std::vector<float> logits(tokens.size() + 70);
        constraint->restrict(logits);
        std::vector<TokenId> allowed;
        for (TokenId id = 0; id < std::ssize(logits); ++id) {
          const bool survives = id > 0 && id < std::ssize(tokens) &&
                                matcher.next(matcher.start(), tokens[id]) != Matcher::dead;
          ASSERT_EQ(std::isfinite(logits[id]), survives) << schema << " at step " << step;
          if (survives) allowed.push_back(id);
        }
        const TokenId chosen = allowed[random() % allowed.size()];
        constraint->accept(chosen);
        matcher.move_to(matcher.next(matcher.start(), tokens[chosen]));
      }
    }
  }
}

TEST(Constraint, AMaskIsTheSameWhenItsSearchIsPausedAndItsMatcherTrimmed) {
  std::mt19937 random(2);
  const std::vector<std::string> tokens = random_vocabulary(random);
  const Lexicon lexicon(tokens);
  const Compiled compiled(R"({"type": "string", "pattern": "^.*a.{12}!!!$"})", true);
  const auto whole = make_constraint(lexicon, compiled.grammar, compiled.root);
  const auto paused = make_constraint(lexicon, compiled.grammar, compiled.root);
  size_t pauses = 0;
  for (const char byte : std::string_view("\"abaabbba")) {
    for (; !paused->prepare({}); ++pauses) paused->trim();
    std::vector<float> expected(tokens.size());
    std::vector<float> logits(tokens.size());
    whole->restrict(expected);
    paused->restrict(logits);
    ASSERT_EQ(logits, expected);
    whole->accept(1 + byte);
    paused->accept(1 + byte);
  }
  EXPECT_GT(pauses, 20);
  EXPECT_LT(10 * paused->bytes(), whole->bytes());
}

}  // namespace
}  // namespace tenon::grammar
