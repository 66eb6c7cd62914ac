#include "core/text/reply/conventions.hpp"

#include <algorithm>
#include <array>

#include "core/support/text.hpp"
#include "core/text/chat/template_traits.hpp"

namespace tenon {
namespace {

void find_reasoning(Conventions& found, std::string_view source, const Tokenizer& tokenizer) {
  if (contains(source, "<|channel>") && contains(source, "<channel|>")) {
    found.reasoning_open = "<|channel>";
    found.reasoning_label = "thought";
    found.reasoning_close = "<channel|>";
  } else if (contains(source, "[THINK]")) {
    found.reasoning_open = "[THINK]";
    found.reasoning_close = "[/THINK]";
  } else if (contains(source, "think>") || tokenizer.encode("</think>", false).size() == 1) {
    found.reasoning_open = "<think>";
    found.reasoning_close = "</think>";
  }
}

/// With no white space.
std::string probe_call(const ChatTemplate& chat) {
  std::string prompt = chat::render_probe_call(
      chat, R"({"key": true, "list": ["probe_item"], "text": "probe\\slash"})");
  std::erase_if(prompt, [](char byte) { return byte == ' ' || byte == '\n'; });
  return prompt;
}

}  // namespace

std::vector<std::string_view> Conventions::tags() const {
  std::vector<std::string_view> all = calls->markers;
  if (!reasoning_open.empty()) all.insert(all.end(), {reasoning_open, reasoning_close});
  return all;
}

chat::ReasoningTags Conventions::reasoning_tags() const {
  if (reasoning_open.empty())
    return {header_with(calls->reasoning_header), std::string(calls->message_close)};
  const bool has_line_end = reasoning_open != "[THINK]";
  return {reasoning_open + reasoning_label + (has_line_end ? "\n" : ""), reasoning_close};
}

std::string Conventions::header_with(std::string_view rest) const {
  const bool is_started = reply_header.ends_with(calls->header_start);
  return std::string(is_started ? "" : calls->header_start).append(rest);
}

std::span<const CallSyntax* const> call_syntaxes() {
  static const std::array all{&harmony_syntax(),       &gemma_syntax(),
                              &xml_syntax(),           &hermes_syntax(),
                              &mistral_list_syntax(),  &mistral_names_syntax(),
                              &glm_syntax(),           &minimax_syntax(),
                              &muse_syntax(),          &nemotron_syntax(),
                              &pythonic_syntax(),      &granite_syntax(),
                              &deepseek_syntax(),      &deepseek_fenced_syntax(),
                              &dsml_function_syntax(), &dsml_tool_syntax(),
                              &dsml_spaced_syntax(),   &kimi_syntax(),
                              &inkling_syntax(),       &llama_syntax()};
  return all;
}

ChatTemplate completed_for_tools(ChatTemplate chat, const Tokenizer& tokenizer) {
  const bool writes_calls = contains(chat.text(), "tool_calls");
  if (writes_calls && !probe_call(chat).empty()) return chat;
  for (const CallSyntax* syntax : call_syntaxes()) {
    const std::string_view part = writes_calls ? syntax->tool_lister : syntax->call_writer;
    if (part.empty() || tokenizer.encode(syntax->markers[0], false).size() != 1) continue;
    ChatTemplate extended =
        writes_calls ? chat.with_tool_lister(part) : chat.with_call_writer(part);
    if (syntax->is_written_in(probe_call(extended))) return extended;
  }
  return chat;
}

Conventions find_conventions(const ChatTemplate& chat, const Tokenizer& tokenizer) {
  const std::string prompt = probe_call(chat);
  Conventions found{.writes_python_keywords = contains(prompt, "key>True"),
                    .writes_python_containers = contains(prompt, "['probe_item']"),
                    .escapes_strings = !contains(prompt, "probe\\slash")};
  const auto syntax = std::ranges::find_if(
      call_syntaxes(), [&](const CallSyntax* one) { return one->is_written_in(prompt); });
  found.knows_tools = syntax != call_syntaxes().end();
  if (found.knows_tools) found.calls = *syntax;
  if (found.calls->answer_header.empty()) find_reasoning(found, chat.text(), tokenizer);
  found.reply_header = chat::render_generation_prompt(chat);
  for (const std::string& tag : {found.reasoning_open, found.reasoning_close}) {
    if (!tag.empty())
      found.reply_header = found.reply_header.substr(0, found.reply_header.find(tag));
  }
  return found;
}

}  // namespace tenon
