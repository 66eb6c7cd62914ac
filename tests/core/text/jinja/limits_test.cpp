#include <pthread.h>

#include "core/text/jinja/template.hpp"
#include "tests/support/testing.hpp"

namespace tenon::jinja {
namespace {

using testing::fails_with;

// The promise of 512 KiB is about ordinary builds. Sanitizers pad every frame, or keep their own
// state on the thread's stack.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr size_t stack_bytes = size_t{4} << 20;
#else
constexpr size_t stack_bytes = size_t{512} << 10;
#endif

std::string render(const std::string& source, const Limits& limits = {}) {
  Sandbox sandbox(limits);
  return Template(source).render(sandbox, make_dict(sandbox)).text;
}

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

/// The output or the error of `source`, rendered on a thread with a small stack.
std::string outcome_on_small_stack(std::string source) {
  const auto run = [](void* argument) -> void* {
    std::string& text = *static_cast<std::string*>(argument);
    try {
      text = render(text);
    } catch (const Error& error) {
      text = error.what();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  EXPECT_EQ(pthread_attr_setstacksize(&attributes, stack_bytes), 0);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, run, &source) != 0) return "no thread";
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return source;
}

void expect_too_deep(const std::string& source) {
  const std::string outcome = outcome_on_small_stack(source);
  EXPECT_NE(outcome.find("nested more than"), std::string::npos)
      << source.substr(0, 80) << " gave " << outcome.substr(0, 80);
}

TEST(JinjaLimits, DeepSyntaxIsRefused) {
  for (const char* piece : {"(", "[", "-", "not ", "f(", "f(a=", "x[", "1 if 1 else ", "x.", "x|",
                            "1 if ", "x is eq("}) {
    expect_too_deep("{{ " + repeat(piece, 5000) + "x }}");
  }
  for (const char* piece : {"{% if 1 %}", "{% for x in y %}", "{% set x %}", "{% macro f() %}"}) {
    expect_too_deep(repeat(piece, 5000));
  }
  expect_too_deep("{{ " + repeat("{1:", 5000) + "x" + repeat("}", 5000) + " }}");
  expect_too_deep("{% set " + repeat("(", 5000) + " %}");
}

TEST(JinjaLimits, LongFlatSyntaxIsAccepted) {
  EXPECT_EQ(outcome_on_small_stack("{{ " + repeat("1 + ", 5000) + "0 }}"), "5000");
  EXPECT_EQ(outcome_on_small_stack("{{ " + repeat("0 or ", 5000) + "7 }}"), "7");
  EXPECT_EQ(outcome_on_small_stack("{% if 0 %}" + repeat("{% elif 0 %}", 5000) + "{% endif %}"),
            "");
}

TEST(JinjaLimits, EndlessRecursionIsStopped) {
  expect_too_deep("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}");
  expect_too_deep("{% macro f(a=f()) %}{% endmacro %}{{ f() }}");
  expect_too_deep("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}");
  expect_too_deep("{% macro f() %}{% for x in [1] if f() %}{% endfor %}{% endmacro %}{{ f() }}");
  expect_too_deep("{% macro f() %}" + repeat("{% for x in [1] %}", 50) + "{{ f() }}" +
                  repeat("{% endfor %}", 50) + "{% endmacro %}{{ f() }}");
  expect_too_deep("{% macro f() %}{{ f()" + repeat("|d", 300) + " }}{% endmacro %}{{ f() }}");
}

TEST(JinjaLimits, DeepValuesAreFreedButNotWalked) {
  const std::string deep =
      "{% set n = namespace(v=0) %}{% for i in range(20000) %}{% set n.v = [{'k': n.v}] %}"
      "{% endfor %}";
  EXPECT_EQ(outcome_on_small_stack(deep + "{% set n.v = 1 %}{{ n.v }}"), "1");
  for (const char* use : {"n.v", "n.v | tojson", "n.v == n.v", "n.v < n.v"}) {
    // The walk starts when the interpreter's own recursion is nearly at its limit.
    expect_too_deep(deep + "{% macro f(i) %}{{ f(i - 1) if i else " + use +
                    " }}{% endmacro %}{{ f(95) }}");
  }
  expect_too_deep("{% set n = namespace() %}{% set n.me = n %}{{ n }}");
}

TEST(JinjaLimits, StepsAreBounded) {
  for (const char* source : {
           "{% for a in range(1000) %}{% for b in range(1000) %}{% endfor %}{% endfor %}",
           "{% set s = 'a' * 10000 %}{% for a in range(1000) %}{{ 'b' in s }}{% endfor %}",
           "{% set n = namespace(v=0) %}{% for a in range(60) %}{% set n.v = [n.v, n.v] %}"
           "{% endfor %}{{ n.v == n.v }}",
       }) {
    EXPECT_TRUE(fails_with([&] { render(source, {.steps = 100'000}); }, {"100000 steps"}));
  }
}

TEST(JinjaLimits, OutputIsBounded) {
  EXPECT_EQ(render("{{ 'a' * 1000 }}", {.text_bytes = 1000}).size(), 1000);
  for (const char* source : {"{{ 'a' * 1000 }}b", "{% set s = 'a' * 10 ** 18 %}",
                             "{{ 'a'.center(10 ** 18) }}", "{{ [1] | tojson(indent=10 ** 18) }}"}) {
    EXPECT_TRUE(fails_with([&] { render(source, {.text_bytes = 1000}); }, {"exceeds 1000 bytes"}));
  }
}

TEST(JinjaLimits, MemoryCountsOnlyWhatIsLive) {
  const Limits limits{.memory_bytes = 1'000'000};
  const std::string loop = "{% set n = namespace(v=[]) %}{% for i in range(300) %}{% set n.v = ";
  EXPECT_EQ(render(loop + "['0123456789' * 500] %}{% endfor %}ok", limits), "ok");
  EXPECT_TRUE(
      fails_with([&] { render(loop + "n.v + ['0123456789' * 500] %}{% endfor %}", limits); },
                 {"1000000 bytes of memory"}));
}

TEST(JinjaLimits, IntegersDoNotWrap) {
  for (const char* source : {"{{ 2 ** 64 }}", "{{ 9223372036854775807 + 1 }}", "{{ 1e30 | int }}",
                             "{{ (-9223372036854775807 - 1) // -1 }}"}) {
    EXPECT_TRUE(fails_with([&] { render(source); }, {"64 bits"}));
  }
}

TEST(JinjaLimits, GatheringInAVariableTakesLinearWork) {
  const auto steps = [](int turns) {
    Sandbox sandbox;
    Template("{% set n = namespace(text='', list=[]) %}{% for i in range(" + std::to_string(turns) +
             ") %}{% set n.text = n.text ~ 'héllo' + ' wörld' %}{% set n.list = n.list + [i] %}"
             "{{ n.text[-1] }}{{ n.list[1:] | length > 0 }}{% endfor %}{{ n.text }}")
        .render(sandbox, make_dict(sandbox));
    return sandbox.steps();
  };
  EXPECT_LE(steps(10'000), 11 * steps(1000));
}

TEST(JinjaLimits, EveryPrefixOfATemplateRendersOrNamesALine) {
  const std::string source =
      "{%- macro f(a=1.5e3) %}{{ '\\u00e9\\x41\\7' ~ {0x1: a}[1:2] }}{% endmacro -%}{# c #}"
      "{% raw %}{{{% endraw %}{% for a, b in [] if a is not eq 1 %}{% else %}{% endfor %}";
  for (size_t size = 0; size <= source.size(); ++size) {
    try {
      render(source.substr(0, size));
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("template line 1: ")) << error.what();
    }
  }
}

}  // namespace
}  // namespace tenon::jinja
