#include "core/text/chat/template_traits.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/support/text.hpp"
#include "core/text/chat/json_values.hpp"
#include "core/text/chat/message_writer.hpp"

namespace tenon::chat {
namespace {

constexpr std::string_view plain_parameter = R"("type": "string")";

/// One tool, whose one parameter has these keywords.
std::string tools_with(std::string_view keywords) {
  return fmt::format(R"([{{"type": "function", "function": {{
    "name": "probe", "description": "probe_purpose", "parameters": {{"type": "object",
    "properties": {{"key": {{{}, "description": "A key."}}}}, "required": ["key"],
    "$defs": {{"shape": {{"type": "string", "enum": ["probe_shown"]}}}}}}}}}}])",
                     keywords);
}

/// A made-up chat, with a letter for each message:
///
///     s, u, a   system, user, assistant          c   a call    p   two calls
///     r         the next call's result           t   text, and a call
///     o         a result that no call awaits     A capital letter leaves the text empty.
struct Probe {
  std::string_view script;
  std::string tools_json;
  std::string variables_json;
  std::string_view id_prefix = "call0000";  ///< With a digit, Mistral's nine characters.
  std::string_view arguments_json;
};

struct RenderResult {
  std::string prompt;  ///< Empty if the template raised.
  bool is_taken = false;
};

RenderResult run(const ChatTemplate& source, const TemplateTraits& traits, const Probe& probe) {
  jinja::Sandbox sandbox({.steps = 1'000'000});
  std::vector<std::string> texts;
  const auto next_text = [&] { return texts.emplace_back(fmt::format("probe_{}_", texts.size())); };
  size_t calls = 0;
  size_t results = 0;
  Messages messages;
  for (const char letter : probe.script) {
    const bool is_empty = letter < 'a';
    const char kind = is_empty ? static_cast<char>(letter - 'A' + 'a') : letter;
    const Role role = kind == 's'                  ? Role::system
                      : kind == 'u'                ? Role::user
                      : kind == 'r' || kind == 'o' ? Role::tool
                                                   : Role::assistant;
    const bool has_text = !is_empty && kind != 'c' && kind != 'p';
    Message& message = messages.emplace_back(Message::of(role, has_text ? next_text() : ""));
    if (kind == 'r') message.name = "probe";
    if (role == Role::tool)
      message.call_id = fmt::format("{}{}", probe.id_prefix, kind == 'r' ? results++ : 9);
    for (int count = kind == 'p' ? 2 : kind == 'c' || kind == 't' ? 1 : 0; count > 0; --count) {
      const std::string arguments = probe.arguments_json.empty()
                                        ? fmt::format(R"({{"key": "{}"}})", next_text())
                                        : std::string(probe.arguments_json);
      message.calls.push_back({fmt::format("{}{}", probe.id_prefix, calls++), "probe",
                               parse_json_value(sandbox, arguments, "arguments")});
      message.reasoning = has_text ? "" : "probe_thought";
    }
  }
  try {
    TemplateValues values =
        read_template_values(sandbox, {"[]", probe.tools_json, probe.variables_json});
    values.messages = write_messages(sandbox, messages, traits);
    RenderResult outcome{erase_placeholders(source.render(sandbox, values)).text};
    size_t at = 0;
    for (const std::string& text : texts) at = outcome.prompt.find(text, at);
    outcome.is_taken = !outcome.prompt.empty() && at != std::string::npos &&
                       (probe.tools_json.empty() || contains(outcome.prompt, "probe_purpose"));
    return outcome;
  } catch (const Error&) {
    return {};
  }
}

class Prober {
 public:
  Prober(const ChatTemplate& source, bool shows_tools)
      : source_(source), tools_(shows_tools ? tools_with(plain_parameter) : "") {}

  TemplateTraits probe(bool reads_calls) {
    if (!takes({"u"})) {
      traits_.wants_part_lists = true;
      traits_.wants_part_lists = takes({"u"});
    }
    // A template that takes no chat at all is left to say why.
    if (!takes({"u"})) return traits_;
    if (reads_calls && !outcome("ucr").is_taken) {
      traits_.wants_argument_strings = true;
      traits_.wants_argument_strings = outcome("ucr").is_taken;
    }
    traits_.writes_calls = reads_calls && outcome("ucr").is_taken;
    probe_roles();
    if (traits_.writes_calls) probe_calls();
    if (!tools_.empty()) probe_schemas();
    probe_reasoning_switch();
    probe_efforts();
    return traits_;
  }

 private:
  RenderResult outcome(std::string_view script) const {
    return run(source_, traits_, {script, tools_});
  }

  bool takes(std::initializer_list<std::string_view> scripts) const {
    return std::ranges::all_of(scripts, [&](std::string_view script) {
      return (!traits_.writes_calls && has_calls(script)) || outcome(script).is_taken;
    });
  }

  static bool has_calls(std::string_view script) { return contains(script, "c"); }

  void probe_roles() {
    TemplateTraits& t = traits_;
    t.takes_system = takes({"su"});
    t.needs_user_last_for_system = t.takes_system && !takes({"sua", "sucr"});
    t.takes_late_system = takes({"ssuasu", "usu", "uaus", "uas", "ucrs", "ucrsu"});
    t.takes_repeated_roles = takes({"uu", "uaau"});
    t.takes_assistant_first = takes({"au", "cru"});
    t.takes_assistant_after_system = takes({"sau", "scru"});
    t.takes_no_user = takes({"a", "cr"}) && (!t.takes_system || takes({"s", "scr"}));
    t.takes_empty_reply = takes({"uAu"}) || !takes({"uau"});
    t.takes_empty_text = takes({"U", "Uau", "ucR"}) && (!t.takes_system || takes({"Su"}));
  }

  void probe_calls() {
    TemplateTraits& t = traits_;
    t.wants_named_ids = contains(source_.text(), "<|tool_call_argument_begin|>");
    t.takes_any_id =
        !t.wants_named_ids && run(source_, t, {"ucr", tools_, "", "a_longer_call_id_"}).is_taken;
    const std::string call =
        run(source_, t,
            {.script = "ucr", .tools_json = tools_, .arguments_json = R"({"a": "\\b"})"})
            .prompt;
    for (const char quote : {'\'', '"'}) {
      if (contains(call, fmt::format("probe(a={0}\\b{0})", quote))) t.unescaped_quote = quote;
    }
    t.takes_parallel_calls = takes({"uprr"});
    t.takes_unbound_result = takes({"uo", "uao", "ucro", "uou", "ou", "uoa"});
    t.takes_user_after_result = takes({"ucru"});
    t.takes_call_after_reply = takes({"uacra"});
    t.call_text = !takes({"utr"})     ? CallText::lost
                  : !takes({"utrau"}) ? CallText::reasoning
                                      : CallText::kept;
    if (contains(source_.text(), "[THINK]") && !contains(outcome("ucr").prompt, "probe_thought")) {
      t.wants_thinking_chunks = true;
      t.wants_thinking_chunks = takes({"ucr"});
    }
  }

  void probe_schemas() {
    const auto shown = [&](std::string_view keywords) {
      return run(source_, traits_, {"u", tools_with(keywords)}).prompt;
    };
    traits_.takes_type_lists = !shown(R"("type": ["string", "null"])").empty();
    traits_.shows_whole_schemas =
        traits_.takes_type_lists && contains(shown(R"("$ref": "#/$defs/shape")"), "probe_shown") &&
        contains(shown(R"("anyOf": [{"const": "probe_choice"}])"), "probe_choice") &&
        !shown(R"("type": "integer", "enum": [1, 2], "default": 1)").empty();
  }

  void probe_reasoning_switch() {
    if (!contains(source_.text(), "thinking") || contains(source_.text(), "enable_thinking"))
      return;
    traits_.switches_by_thinking =
        run(source_, traits_, {"u", tools_, R"({"thinking": true})"}).prompt !=
        run(source_, traits_, {"u", tools_, R"({"thinking": false})"}).prompt;
  }

  /// A template that prints any effort it is given says nothing by accepting one. Its model is
  /// taken to know low, medium and high, and the levels that the template names.
  void probe_efforts() {
    constexpr std::string_view strength = "reasoning_strength";  // Muse's name for it.
    if (contains(source_.text(), strength)) traits_.effort_variable = strength;
    const auto with_effort = [&](std::string_view level) {
      return run(source_, traits_,
                 {"u", tools_, fmt::format(R"({{"{}": "{}"}})", traits_.effort_variable, level)});
    };
    const bool prints_any = contains(with_effort("probe_effort").prompt, "probe_effort");
    for (const std::string_view level : effort_levels) {
      const bool is_known = level == "low" || level == "medium" || level == "high" ||
                            contains(source_.text(), fmt::format("'{}'", level)) ||
                            contains(source_.text(), fmt::format("\"{}\"", level));
      if ((is_known || !prints_any) && with_effort(level).is_taken)
        traits_.efforts.emplace_back(level);
    }
  }

  const ChatTemplate& source_;
  std::string tools_;
  TemplateTraits traits_;
};

}  // namespace

TemplateTraits probe_template(const ChatTemplate& source, bool reads_calls, bool offers_tools) {
  return Prober(source, reads_calls && offers_tools).probe(reads_calls);
}

std::string render_probe_call(const ChatTemplate& source, std::string_view arguments_json) {
  const Probe probe{
      .script = "ucr", .tools_json = tools_with(plain_parameter), .arguments_json = arguments_json};
  for (const bool as_strings : {false, true}) {
    RenderResult outcome = run(source, {.wants_argument_strings = as_strings}, probe);
    if (outcome.is_taken) return std::move(outcome.prompt);
  }
  return "";
}

std::string render_generation_prompt(const ChatTemplate& source) {
  constexpr std::string_view question = "probe_0_";
  const std::string prompt = run(source, {}, {.script = "u"}).prompt;
  const size_t at = prompt.rfind(question);
  return at == std::string::npos ? "" : prompt.substr(at + question.size());
}

}  // namespace tenon::chat
