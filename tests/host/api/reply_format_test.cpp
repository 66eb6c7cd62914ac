#include <map>

#include "tests/host/api/api_testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* tools = R"([{"type": "function", "function": {"name": "add", "parameters":
  {"properties": {"n": {"enum": [7]}}, "required": ["n"], "not": {"required": ["m"]}}}}])";

api::GenerateOptions greedy(const api::Model& model, const api::ReplyFormat& format) {
  api::GenerateOptions options{.sampling = model.sampling(), .format = format.get()};
  options.sampling->temperature = 0;
  return options;
}

TEST(ReplyFormat, HoldsAReplyToItsSchemaAndOutlivesItsHandle) {
  const api::Model model = load({.script = "abc"});
  Reply reply;
  api::Request request;
  {
    const api::ReplyFormat format = model.reply_format({.json_schema = R"({"const": "é"})"});
    request = model.generate(greeting, greedy(model, format), reply.callbacks());
  }
  EXPECT_EQ(request.wait().reason, TENON_FINISH_END_TOKEN);
  EXPECT_EQ(reply.text(), "\"é\"");
}

TEST(ReplyFormat, JsonThatAStopStringCutsIsNotReportedAsStopped) {
  const api::Model model = load();
  const api::ReplyFormat format = model.reply_format({.json_schema = R"({"const": "a!b"})"});
  api::GenerateOptions options = greedy(model, format);
  options.stop_strings = {"!"};
  EXPECT_EQ(generate(model, greeting, options).result.reason, TENON_FINISH_LENGTH);
}

TEST(ReplyFormat, GivesACallInParts) {
  const api::Model model = load({.context = 512});
  const api::ReplyFormat format = model.reply_format(
      {.tools_json = tools, .tool_choice = TENON_TOOLS_REQUIRED, .single_call = true});
  EXPECT_EQ(format.unenforced(), "not");
  std::map<tenon_part_kind, std::string> parts;
  const auto on_part = [&](tenon_part_kind kind, std::string_view text) {
    parts[kind] += text;
    return true;
  };
  EXPECT_EQ(model.generate(greeting, greedy(model, format), {.on_part = on_part}).wait().tool_calls,
            1);
  std::erase_if(parts[TENON_PART_ARGUMENTS], [](char byte) { return byte <= ' '; });
  EXPECT_EQ(parts,
            (decltype(parts){{TENON_PART_CALL, "add"}, {TENON_PART_ARGUMENTS, R"({"n":7})"}}));
}

TEST(ReplyFormat, OnlyAnAllowedToolIsCalled) {
  const api::Model model = load({.context = 512});
  for (const std::string name : {"a", "b"}) {
    const api::ReplyFormat format =
        model.reply_format({.tools_json = R"([{"name": "a"}, {"name": "b"}])",
                            .tool_choice = TENON_TOOLS_REQUIRED,
                            .single_call = true,
                            .allowed_tools = {name}});
    std::string called;
    const auto on_part = [&](tenon_part_kind kind, std::string_view text) {
      if (kind == TENON_PART_CALL) called += text;
      return true;
    };
    model.generate(greeting, greedy(model, format), {.on_part = on_part}).wait();
    EXPECT_EQ(called, name);
  }
}

TEST(ReplyFormat, OptionsOfTheFirstSizeAreReadNoFurther) {
  const api::Model model = load();
  tenon_reply_options options{.size = offsetof(tenon_reply_options, allowed_tools),
                              .allowed_tool_count = 1};
  tenon_reply_format* format = nullptr;
  EXPECT_EQ(tenon_reply_format_create(model.get(), &options, &format), nullptr);
  tenon_reply_format_release(format);
}

TEST(ReplyFormat, WhatCannotWorkIsRefused) {
  const api::Model model = load();
  const auto refuses = [&](const api::ReplyOptions& options, std::string_view cause) {
    return throws([&] { model.reply_format(options); }, TENON_ERROR_INVALID_ARGUMENT, cause);
  };
  EXPECT_TRUE(refuses({.json_schema = "{"}, "not valid JSON"));
  EXPECT_TRUE(refuses({.json_schema = R"({"minimum": 2, "maximum": 1})"}, "no value satisfies"));
  EXPECT_TRUE(refuses({.tools_json = tools, .tool_name = "sub"}, "sub"));
  EXPECT_TRUE(refuses({.tools_json = tools, .allowed_tools = {"add", "mul"}}, "mul"));
  EXPECT_TRUE(refuses({.json_schema = "{}", .continues = true}, "continues"));
  EXPECT_TRUE(refuses({.tools_json = "[1]"}, "needs a name"));
  EXPECT_TRUE(refuses({.tool_choice = TENON_TOOLS_REQUIRED}, "no tools"));

  const api::ReplyFormat format = model.reply_format({.json_schema = "{}"});
  EXPECT_TRUE(throws([&] { generate(load(), greeting, {.format = format.get()}); },
                     TENON_ERROR_INVALID_ARGUMENT, "another model"));
  EXPECT_TRUE(
      throws([&] { generate(model, greeting, {.ignore_end = true, .format = format.get()}); },
             TENON_ERROR_INVALID_ARGUMENT, "cannot be ignored"));
  EXPECT_TRUE(throws([&] { model.embed(greeting, {}).wait(); }, TENON_ERROR_INVALID_ARGUMENT,
                     "not an embedding model"));
}

}  // namespace
}  // namespace tenon::testing
