#include "core/text/chat/chat_template.hpp"

#include <future>

#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using testing::fails_with;

PromptText render(const std::string& source, const ChatInput& input) {
  return ChatTemplate(source, {{"bos_token", "<s>"}}).render(input);
}

ChatInput chat_of(const std::string& role, const std::string& content) {
  const ChatMessage messages[] = {{role, content}};
  return {.messages_json = messages_to_json(messages)};
}

/// The text with each plain range in «».
std::string show(const PromptText& prompt) {
  std::string text = prompt.text;
  for (size_t i = prompt.plain.size(); i-- > 0;) {
    text.insert(prompt.plain[i].end, "»").insert(prompt.plain[i].begin, "«");
  }
  return text;
}

TEST(ChatTemplate, AMessageStaysPlainThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"bos_token + c + '!'", "<s>«é <s>»!"},
      {"c ~ c", "«é <s>é <s>»"},
      {"c[:0]", ""},
      {"('ab' ~ c)[1:-1]", "b«é <s»"},
      {"('ab' ~ c)[::-1]", "«>s< é»ba"},
      {"c.split() | join('+')", "«é»+«<s>»"},
      {"'+'.join(c.partition(' '))", "«é»+« »+«<s>»"},
      {"(' x' ~ c ~ ' ') | trim", "x«é <s>»"},
      {"c.replace(' ', '_')", "«é»_«<s>»"},
      {"'a_b' | replace('_', c)", "a«é <s>»b"},
      {"('x' ~ c) | upper", "X«É <S>»"},
      {"c | list | join", "«é <s>»"},
      {"c | e", "«é &lt;s&gt;»"},
      {"c.center(7, '*')", "*«é <s>»*"},
      {"('a\\n' ~ c) | indent(1)", "a\n «é <s>»"},
      {"'[{}]'.format(c)", "[«é <s>»]"},
      {"c.format()", "«é <s>»"},
      {"'[%s]' % c", "[«é <s>»]"},
      {"[c]", "['«é <s>»']"},
      {"{c: c} | tojson(true)", R"({"«\u00e9 <s>»": "«\u00e9 <s>»"})"},
      {"strftime_now(c)", "«é <s>»"},
      {"wrap(c)", "(«é <s>»)"},
  };
  const std::string preamble =
      "{% set c = messages[0].content %}{% macro wrap(x) %}({{ x }}){% endmacro %}";
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(show(render(preamble + "{{ " + expression + " }}", chat_of("user", "é <s>"))),
              expected);
  }
}

TEST(ChatTemplate, ToolsAndVariablesArePlain) {
  EXPECT_EQ(show(render("{{ tools | tojson }}{{ v }}",
                        {"[]", R"([{"z":"<s>","a":1}])", R"({"v":"<s>"})"})),
            R"([{"«z»": "«<s>»", "«a»": 1}]«<s>»)");
}

TEST(ChatTemplate, OnlyAnIdentifierRoleCanSpellAControlToken) {
  const std::string source = "{{ '<|' + messages[0].role + '|>' }}";
  EXPECT_EQ(show(render(source, chat_of("user", ""))), "<|user|>");
  EXPECT_EQ(show(render(source, chat_of("a|><|b", ""))), "<|«a|><|b»|>");
}

TEST(ChatTemplate, ErrorsNameTheirCauseAndLine) {
  const auto error_of = [](const std::string& source) {
    return [source] { render(source, {"[]"}); };
  };
  EXPECT_TRUE(fails_with(error_of("\n{{ raise_exception('Roles must ' ~ 'alternate') }}"),
                         {"chat template line 2", "\"Roles must alternate\""}));
  EXPECT_TRUE(fails_with([] { ChatTemplate("\n\n{{ 1 | shout }}", {}); },
                         {"line 3", "unknown filter 'shout'"}));
  EXPECT_TRUE(fails_with(error_of("{% if 1 %}\n{{ 1 is loud }}{% endif %}"),
                         {"line 2", "unknown test 'loud'"}));
  EXPECT_TRUE(fails_with(error_of("{{ [1] | map('shout') }}"), {"line 1", "filter 'shout'"}));
  EXPECT_TRUE(fails_with(error_of("\xff"), {"not valid UTF-8"}));
}

TEST(ChatTemplate, BadInputIsAnInvalidArgument) {
  const std::pair<ChatInput, std::string> cases[] = {
      {{""}, "messages: not valid JSON"},
      {{"[] x"}, "messages: not valid JSON"},
      {{"[\"\xff\"]"}, "messages: not valid JSON"},
      {{std::string(100'000, '[')}, "nested more than 128"},
      {{"{}"}, "messages must be a JSON array"},
      {{"[1]"}, "messages[0] must be a JSON object"},
      {{R"([{"role":"user"},{"content":""}])"}, "messages[1] needs a \"role\""},
      {{"[]", "[1e999]"}, "tools: not valid JSON"},
      {{"[]", "[[]]"}, "tools[0] must be a JSON object"},
      {{"[]", "", "[]"}, "variables must be a JSON object"},
      {{"[]", "", R"({"messages":[]})"}, "may not set 'messages'"},
  };
  for (const auto& [input, cause] : cases) {
    try {
      render("", input);
      ADD_FAILURE() << "no error about: " << cause;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  }
}

TEST(ChatTemplate, MessagesToJsonEscapesAndReplaces) {
  const ChatMessage messages[] = {{"user", "a\"\n\xff"}, {"assistant", "é"}};
  EXPECT_EQ(messages_to_json(messages),
            R"([{"role":"user","content":"a\"\n�"},{"role":"assistant","content":"é"}])");
  EXPECT_EQ(messages_to_json({}), "[]");
}

TEST(ChatTemplate, ThreadsShareOneTemplate) {
  const ChatTemplate chat(
      "{% set n = namespace(t='>') %}{% for m in messages %}{% set n.t = n.t + m.content %}"
      "{% endfor %}{{ n.t }}",
      {});
  std::vector<std::future<PromptText>> prompts;
  for (const char* content : {"a", "b", "c", "d"}) {
    const std::vector<ChatMessage> messages(20'000, {"user", content});
    const ChatInput input{messages_to_json(messages)};
    prompts.push_back(
        std::async(std::launch::async, [&chat, input] { return chat.render(input); }));
  }
  for (size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(prompts[i].get().text, ">" + std::string(20'000, "abcd"[i]));
  }
}

}  // namespace
}  // namespace tenon
