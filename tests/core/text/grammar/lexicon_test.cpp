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

}  // namespace
}  // namespace tenon::grammar
