// That replies satisfy their schemas is tested against `jsonschema`, through the server. These test
// that the values which a model would want to write are not shut out.

#include <vector>

#include "tests/core/text/grammar/compiled.hpp"

namespace tenon::grammar {
namespace {

using testing::fails_with;
using Texts = std::vector<std::string_view>;

void expect_language(std::string_view schema, const Texts& inside, const Texts& outside,
                     Coverage coverage = Coverage::in_order) {
  const Compiled compiled(schema, true, coverage);
  for (const std::string_view text : inside) EXPECT_TRUE(compiled.matches(text)) << schema << text;
  for (const std::string_view text : outside)
    EXPECT_FALSE(compiled.matches(text)) << schema << text;
}

TEST(Schema, AnEmptyOneTakesAllOfJson) {
  expect_language("{}",
                  {"null", "-0.5e-3", R"("a\n\u00e9\ud83d\ude00é😀\/")", "[]", R"([1, [true], {}])",
                   "{\n  \"a\": {\n    \"b\": 1\n  }\n}"},
                  {"", "01", "1.", "[1,]", R"({"a"})", "\"\n\"", R"("\ud83d")", "\"\xC3\"",
                   "\"\xED\xA0\x80\"", "\"\xC0\x80\"", "[  1]", "1 "});
}

TEST(Schema, NumbersMatchJustWhenTheyAreInRange) {
  const std::vector bounds{-120.5, -10.0, -0.25, 0.0, 0.07, 1.0, 9.0, 99.9, 100.0};
  for (const double low : bounds) {
    for (const double high : bounds) {
      for (const bool is_open : {false, true}) {
        const Compiled compiled(OrderedJson{
            {is_open ? "exclusiveMinimum" : "minimum", low},
            {is_open ? "exclusiveMaximum" : "maximum",
             high}}.dump());
        Matcher matcher(compiled.grammar, compiled.root);
        for (int hundredths = -13000; hundredths <= 13000;
             hundredths += std::abs(hundredths) < 120 ? 1 : 10) {
          const double value = hundredths / 100.0;
          const bool is_inside =
              is_open ? value > low && value < high : value >= low && value <= high;
          for (const std::string& text : {fmt::format("{}", value), fmt::format("{:.3f}", value)}) {
            ASSERT_EQ(matcher.is_complete(matcher.next(matcher.start(), text)), is_inside)
                << text << " in " << low << " to " << high;
          }
        }
      }
    }
  }
}

TEST(Schema, IntegersKeepTheirBoundsAndDivisor) {
  const Compiled compiled(
      R"({"type": "integer", "minimum": -33.5, "maximum": 1204, "multipleOf": 7})");
  for (int value = -100; value < 1300; ++value) {
    ASSERT_EQ(compiled.matches(std::to_string(value)),
              value >= -33 && value <= 1204 && value % 7 == 0)
        << value;
  }
  expect_language(R"({"type": "integer", "maximum": 9223372036854775807, "minimum": 0})",
                  {"9223372036854775807", "0"}, {"9223372036854775808", "-0", "1.0"});
  expect_language(R"({"exclusiveMaximum": 1})", {"0.99999", "-1000000"}, {"0.99999999999999999"});
}

TEST(Schema, LengthsAreCountedAndNotUnrolled) {
  const Compiled compiled(R"({"type": "string", "minLength": 2, "maxLength": 65536})");
  EXPECT_LT(compiled.grammar.size(), 200);
  EXPECT_TRUE(compiled.matches('"' + std::string(65535, 'a') + "é\""));
  EXPECT_FALSE(compiled.matches('"' + std::string(65536, 'a') + "é\""));
  EXPECT_FALSE(compiled.matches(R"("\ud83d\ude00")"));
  expect_language(
      R"({"prefixItems": [{"const": 1}], "items": {"const": 2}, "minItems": 2, "maxItems": 3})",
      {"[1, 2]", "[1,2,2]"}, {"[]", "[1]", "[2, 2]", "[1, 2, 2, 2]"});
}

TEST(Schema, PatternsSearchUnlessAnchored) {
  expect_language(R"({"pattern": "a\\d{2}|^x$"})", {R"("a12")", R"("é a12 b")", R"("x")"},
                  {R"("a1")", R"("xx")"});
}

TEST(Schema, ALengthNarrowsAPattern) {
  expect_language(R"({"pattern": "^[A-Z][α-ω\"]*\\.$", "minLength": 3, "maxLength": 4})",
                  {R"("Aα.")", R"("A\"ω.")"}, {R"("A.")", R"("Aααα.")", R"("Aa.")"});
  expect_language(R"({"type": "string", "format": "date"})", {R"("2024-02-29")", R"("2000-02-29")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
}

TEST(Schema, AFormatGivesWayToAPatternOrALength) {
  expect_language(R"({"format": "uuid", "pattern": "^[0-9-]+$"})", {R"("1-2")"}, {R"("a")"});
  const std::string path(2083, 'a');
  expect_language(R"({"format": "uri", "minLength": 1, "maxLength": 2083})",
                  {R"("https://example.org/a/b?c=1")"}, {R"("no")", "\"a://b/" + path + '"'});
}

TEST(Schema, PropertiesComeInOrderOrInAny) {
  constexpr std::string_view schema =
      R"({"properties": {"b": {"const": 1}, "a": {"const": 2}}, "required": ["a"]})";
  expect_language(schema, {R"({"b": 1, "a": 2})", R"({"a":2})"},
                  {R"({"a": 2, "b": 1})", R"({"b": 1})", R"({"a": 2, "c": 3})"});
  expect_language(schema, {R"({"a": 2, "b": 1})"}, {R"({"a": 2, "a": 2})", "{}"},
                  Coverage::any_order);
}

TEST(Schema, UndeclaredKeysAreAcceptedButNeverSteeredInto) {
  const Compiled open(R"({"properties": {"a": {"const": 1}}})", true, Coverage::complete);
  EXPECT_FALSE(open.matches(R"({"a": 1, "aé": 2})"));
  EXPECT_TRUE(open.matches(R"({"a": 1, "aé": 2})", audience::accepting));
  EXPECT_FALSE(open.matches(R"({"a": 2})", audience::accepting));
  Matcher steering(open.grammar, open.root);
  EXPECT_EQ(steering.next(steering.start(), R"({"a": 1,)"), Matcher::dead);

  const Compiled either(R"({"oneOf": [{"properties": {"a": {}}, "required": ["a"]},
                                      {"properties": {"b": {}}, "required": ["b"]}]})",
                        true, Coverage::complete);
  EXPECT_TRUE(either.matches(R"({"a": 1, "c": 2})", audience::accepting));
  EXPECT_FALSE(either.matches(R"({"a": 1, "b": 2})", audience::accepting));
}

TEST(Schema, ManyPropertiesComeInAnyOrderToo) {
  OrderedJson schema{{"required", {"k99"}}};
  for (int i = 0; i < 100; ++i) schema["properties"][fmt::format("k{}", i)] = {{"const", i}};
  expect_language(schema.dump(), {R"({"k70": 70, "k99": 99, "k1": 1})"}, {R"({"k1": 1})"},
                  Coverage::any_order);
}

TEST(Schema, ManyRequiredPropertiesComeOnceEachInAnyOrder) {
  for (const int count : {63, 64, 127, 128, 200}) {
    OrderedJson schema;
    OrderedJson value;
    for (int i = 0; i < count; ++i) {
      schema["properties"][std::to_string(i)] = {{"const", 0}};
      schema["required"].push_back(std::to_string(i));
      value[std::to_string(count - 1 - i)] = 0;
    }
    const Compiled compiled(schema.dump(), true, Coverage::any_order);
    EXPECT_TRUE(compiled.matches(value.dump())) << count;
    for (const int odd : {0, 62, count - 1}) {
      OrderedJson fewer = value;
      fewer.erase(std::to_string(odd));
      EXPECT_FALSE(compiled.matches(fewer.dump())) << count;
      EXPECT_FALSE(compiled.matches(fmt::format(R"({{"{}":0,)", odd) + value.dump().substr(1)));
    }
  }
}

TEST(Schema, AnIntegerWithAnExponentIsAcceptedButNeverSteeredInto) {
  const Compiled compiled(R"({"type": "integer", "maximum": 3e20})", true, Coverage::complete);
  for (const char* text : {"1e+16", "1.0000000000000002e+16", "3e+20", "-1.5e+300"}) {
    EXPECT_TRUE(compiled.matches(text, audience::accepting)) << text;
    EXPECT_FALSE(compiled.matches(text)) << text;
  }
  for (const char* text : {"1.00000000000000002e+16", "1e-16", "3.1e+20", "1e+16.0"})
    EXPECT_FALSE(compiled.matches(text, audience::accepting)) << text;
}

TEST(Schema, ALongNumberIsAcceptedOnlyIfItIsAMultiple) {
  constexpr uint64_t first = 10'000'000'000'000'000;
  for (const uint64_t divisor : {2, 7, 60, 512, 997, 1000}) {
    const std::string schema = fmt::format(R"({{"type": "integer", "multipleOf": {}}})", divisor);
    const Compiled compiled(schema, true, Coverage::complete);
    Matcher matcher(compiled.grammar, compiled.root, audience::accepting);
    for (uint64_t digits = first; digits <= first + divisor; ++digits) {
      matcher.move_to(matcher.start());
      const std::string text = std::to_string(digits);
      uint64_t remainder = digits % divisor;
      for (size_t zeros = 0; zeros < 11; ++zeros, remainder = remainder * 10 % divisor) {
        for (const std::string& number : {text + std::string(zeros, '0'),
                                          fmt::format("-1.{}e+{}", text.substr(1), 16 + zeros)}) {
          ASSERT_EQ(matcher.is_complete(matcher.next(matcher.start(), number)), remainder == 0)
              << number << " for " << divisor;
        }
      }
    }
  }
}

TEST(Schema, ItemsFromAShortListAreUnique) {
  expect_language(
      R"({"items": {"enum": ["a", "b", "c"]}, "uniqueItems": true, "minItems": 1, "maxItems": 2})",
      {R"(["c", "a"])", R"(["b"])"}, {"[]", R"(["a", "a"])", R"(["a", "b", "c"])"});
  expect_language(R"({"items": {"anyOf": [{"type": "integer", "minimum": 1, "exclusiveMaximum": 4},
                     {"enum": [3, null]}]}, "uniqueItems": true})",
                  {"[]", "[3, null, 1, 2]"}, {"[3, 3]", "[4]", "[0]"});
}

TEST(Schema, NullableAllowsNull) {
  expect_language(R"({"type": "string", "enum": ["a"], "nullable": true})", {"null", R"("a")"},
                  {"1"});
  expect_language(R"({"type": "string", "nullable": false})", {R"("a")"}, {"null"});
}

TEST(Schema, ADecimalFactorIsExact) {
  for (const int factor : {1, 5, 25, 250, 300}) {
    const Compiled compiled(
        OrderedJson{{"multipleOf", factor / 100.0}, {"minimum", -3.1}, {"maximum", 7}}.dump());
    Matcher matcher(compiled.grammar, compiled.root);
    for (int thousandths = -4000; thousandths <= 8000; ++thousandths) {
      const bool is_valid =
          thousandths % (factor * 10) == 0 && thousandths >= -3100 && thousandths <= 7000;
      const double value = thousandths / 1000.0;
      for (const std::string& text : {fmt::format("{}", value), fmt::format("{:.4f}", value)}) {
        ASSERT_EQ(matcher.is_complete(matcher.next(matcher.start(), text)), is_valid)
            << text << " of " << factor;
      }
    }
  }
  expect_language(R"({"multipleOf": 5})", {"15.0", "6443305377080831235"},
                  {"6443305377080831235.0"});
  expect_language(R"({"multipleOf": 0.00001})", {"2e-05", "1.5e-4"}, {"1.5e-05", "1e-06"});
  expect_language(R"({"allOf": [{"multipleOf": 0.25}, {"multipleOf": 0.1}]})", {"1.5"},
                  {"0.25", "0.1"});
}

TEST(Schema, AnExponentKeepsToTheBounds) {
  expect_language(R"({"exclusiveMinimum": 0, "maximum": 1})", {"1e-07", "9.99E-1", "5e-320"},
                  {"1e1", "1e-400", "-1e-07"});
  expect_language(R"({"minimum": 0.00025, "exclusiveMaximum": 3e20})",
                  {"2.5e-4", "1e-3", "2.9e+20", "9e19"}, {"2.4e-4", "9e-5", "3e20", "1e21"});
  expect_language(R"({"maximum": -1500})", {"-1.5e3", "-1e+300"}, {"-1.4e3", "-9e2", "2e3"});
}

TEST(Schema, AFurtherKeyNeverRepeatsADeclaredOne) {
  expect_language(R"({"properties": {"ab": {"const": 1}}, "additionalProperties": {"const": 2}})",
                  {R"({"ab": 1, "a": 2, "abc": 2, "é": 2})"},
                  {R"({"ab": 2})", R"({"\u0061b": 2})", R"({"c": 1})"});
}

TEST(Schema, ReferencesMayRecurse) {
  expect_language(R"({"$defs": {"a b": {"anyOf": [{"$ref": "#/$defs/a%20b"}, {"type": "null"},
                      {"type": "array", "items": {"$ref": "#"}}]}}, "$ref": "#/$defs/a%20b"})",
                  {"null", "[[null, []]]"}, {"[1]"});
  const Compiled endless(R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})");
  EXPECT_FALSE(endless.grammar.is_live(endless.root));
}

TEST(Schema, WhatCannotBeEnforcedIsNamed) {
  for (const auto& [keyword, schema] : std::vector<std::pair<std::string, std::string>>{
           {"not", R"({"not": {"const": 1}})"},
           {"if", R"({"if": {}, "then": {}})"},
           {"uniqueItems", R"({"type": "array", "uniqueItems": true})"},
           {"pattern", R"x({"pattern": "(?=a)"})x"},
           {"pattern", R"x({"pattern": "(a)\\1"})x"},
           {"maxLength", R"({"pattern": "a", "maxLength": 3})"},
           {"multipleOf", R"({"multipleOf": 0.123456})"},
           {"oneOf", R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})"},
           {"$ref", R"({"$ref": "other.json"})"},
           {"format", R"({"type": "string", "format": "regex"})"},
           {"minimum", R"({"minimum": "1"})"},
           {"patternProperties", R"({"type": "object", "patternProperties": {"a": {}}})"}}) {
    const std::string& text = schema;
    EXPECT_TRUE(fails_with([&] { const Compiled strict(text); }, {"'" + keyword + "'"}));
    EXPECT_EQ(Compiled(schema, false).unenforced, std::set{keyword});
  }
}

TEST(Schema, AOneOfWithATagMayBeLong) {
  OrderedJson list;
  for (int i = 0; i < 1000; ++i) {
    list.push_back({{"properties", {{"kind", {{"const", std::to_string(i)}}}, {"a", true}}},
                    {"required", {"kind"}}});
  }
  const auto compile = [&] { return Compiled(OrderedJson{{"oneOf", list}}.dump()); };
  EXPECT_TRUE(compile().matches(R"({"kind":"999"})"));
  list.push_back(list[0]);
  EXPECT_TRUE(fails_with(compile, {"over 100 alternatives"}));
}

TEST(Schema, OneThatWouldExplodeIsRefused) {
  OrderedJson choices;
  for (int i = 0; i < 40; ++i)
    choices.push_back({{"anyOf", {{{"minimum", i}}, {{"maximum", 99 + i}}}}});
  EXPECT_TRUE(
      fails_with([&] { const Compiled all(OrderedJson{{"allOf", choices}}.dump()); }, {"too "}));
  const Compiled ambiguous(R"({"pattern": "^((a?){900}){900}$"})");
  EXPECT_TRUE(fails_with([&] { ambiguous.matches("\"a\""); }, {"too many ways"}));
}

}  // namespace
}  // namespace tenon::grammar
