#include "core/support/parse_number.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace tenon {
namespace {

template <class Number>
void expect_as_from_chars(const std::string& text) {
  Number expected{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), expected);
  const std::optional<Number> actual = parse_number<Number>(text);
  ASSERT_EQ(actual.has_value(), error == std::errc() && stop == text.data() + text.size()) << text;
  if (actual && !(std::isnan(*actual) && std::isnan(expected))) {
    EXPECT_EQ(std::bit_cast<uint64_t>(double{*actual}), std::bit_cast<uint64_t>(double{expected}))
        << text;
  }
}

TEST(ParseNumber, ARealIsReadAsTheStandardLibraryReadsIt) {
  for (const char* text : {"",
                           "-",
                           ".",
                           "-.5",
                           "5.",
                           "-0",
                           "0e999",
                           "1e",
                           "1e+",
                           "1E+2",
                           "+1",
                           " 1",
                           "1 ",
                           "0x10",
                           "1,5",
                           "inf",
                           "-Infinity",
                           "+inf",
                           "infinit",
                           "nan",
                           "NaN(1)",
                           "1e39",
                           "1e-46",
                           "1e999",
                           "-1e999",
                           "1e-999",
                           "0.001e-323",
                           "5e-324",
                           "1.7976931348623159e308",
                           "9007199254740993.0000000000000000001"}) {
    expect_as_from_chars<double>(text);
    expect_as_from_chars<float>(text);
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 2000; ++i) {
    const int exponent = static_cast<int>(random() % 700) - 360;
    const std::string text = fmt::format("{}.{}e{}", random(), random(), exponent);
    expect_as_from_chars<double>(text);
    expect_as_from_chars<float>(text);
  }
}

}  // namespace
}  // namespace tenon
