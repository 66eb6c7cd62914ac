#include "core/text/chat/message_writer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/support/text.hpp"
#include "core/text/chat/json_values.hpp"

namespace tenon::chat {
namespace {

using jinja::Origin;
using jinja::Value;

// Unicode's noncharacters. They have the template's origin, so a message's own are left alone.
constexpr std::string_view placeholder = "\uFDD0";
constexpr std::string_view end_mark = "\uFDD1";

/// What templates look for in the text of a message.
constexpr auto inspected_tags = std::to_array<std::string_view>(
    {"<think>", "</think>", "<|channel>", "<channel|>", "<|channel|>", "<tool_response>"});

/// Whether a reply came back with its reasoning still in its text, for the template to take out.
bool has_inline_reasoning(const Message& message) {
  if (message.role != Role::assistant || message.reasoning || message.parts.empty()) return false;
  const std::string_view text = trim(message.parts.front().text);
  const auto encloses = [&](std::string_view open, std::string_view close) {
    return text.starts_with(open) && text.find(close) != std::string_view::npos;
  };
  return encloses("<think>", "</think>") || encloses("<|channel>", "<channel|>");
}

class MessageWriter {
 public:
  MessageWriter(jinja::Sandbox& sandbox, const TemplateTraits& traits)
      : sandbox_(sandbox), traits_(traits) {}

  Value write(const Message& message, bool marks_end) {
    constexpr std::array roles{"system", "user", "assistant", "tool"};
    const bool is_chunked =
        traits_.wants_thinking_chunks && !message.reasoning.value_or("").empty();
    const std::string_view role = message.role == Role::other
                                      ? message.other_role.c_str()
                                      : roles.at(static_cast<size_t>(message.role));
    Value dict =
        object({{"role", given(role)}, {"content", content(message, is_chunked, marks_end)}});
    if (message.name) set_field(sandbox_, dict, "name", given(*message.name));
    if (message.reasoning && !is_chunked) {
      set_field(sandbox_, dict, "reasoning_content", shielded(*message.reasoning));
    }
    if (!message.calls.empty()) set_field(sandbox_, dict, "tool_calls", calls(message));
    if (!message.call_id.empty()) set_field(sandbox_, dict, "tool_call_id", given(message.call_id));
    for (const auto& [key, value] : message.other_fields)
      jinja::set_entry(sandbox_, dict, key, value);
    return dict;
  }

 private:
  Value own(std::string_view text) { return jinja::make_text(sandbox_, text); }
  Value given(std::string_view text) { return jinja::make_text(sandbox_, text, Origin::caller); }

  Value object(std::initializer_list<std::pair<const char*, Value>> fields) {
    Value dict = jinja::make_dict(sandbox_);
    for (const auto& [key, value] : fields) set_field(sandbox_, dict, key, value);
    return dict;
  }

  /// With a placeholder inside each tag that a template would act on.
  Value shielded(std::string_view text) {
    jinja::TextBuilder builder(sandbox_);
    size_t from = 0;
    for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
      const auto is_here = [&](std::string_view tag) { return text.substr(at).starts_with(tag); };
      if (std::ranges::none_of(inspected_tags, is_here)) continue;
      builder.append(text.substr(from, at + 1 - from), Origin::caller);
      builder.append(placeholder);
      from = at + 1;
    }
    builder.append(text.substr(from), Origin::caller);
    return builder.finish();
  }

  Value content(const Message& message, bool is_chunked, bool marks_end) {
    const std::vector<Part>& parts = message.parts;
    if (parts.size() == 1 && parts[0].kind == Part::Kind::data && !marks_end) return parts[0].given;
    const auto finished = [&](const std::string& text, bool is_last) {
      Value value = has_inline_reasoning(message) ? given(text) : shielded(text);
      if (is_last && marks_end) {
        // The space shows whether the template trims a text.
        return value.concatenate(sandbox_, own(fmt::format("{} ", end_mark)));
      }
      const bool is_refused = !traits_.takes_empty_text && message.role != Role::assistant;
      return is_refused && trim(text).empty() ? value.concatenate(sandbox_, own(placeholder))
                                              : value;
    };
    const auto text_part = [&](Value text) {
      return object({{"type", own("text")}, {"text", std::move(text)}});
    };

    jinja::ListBuilder list(sandbox_);
    bool is_list = traits_.wants_part_lists || is_chunked;
    if (is_chunked)
      list.push(object({{"type", own("thinking")}, {"thinking", given(*message.reasoning)}}));
    std::string text;
    for (const Part& part : parts) {
      text += part.text;
      if (part.kind != Part::Kind::other) continue;
      if (!text.empty()) list.push(text_part(finished(std::exchange(text, {}), false)));
      list.push(part.given);
      is_list = true;
    }
    if (!is_list) return finished(text, true);
    if (!text.empty() || marks_end || !message.has_content())
      list.push(text_part(finished(text, true)));
    return list.finish();
  }

  /// For the inside of a Python string.
  Value escaped(std::string_view text) {
    std::string spelling;
    for (const char byte : text) {
      const char letter = byte == '\n' ? 'n' : byte == '\r' ? 'r' : byte;
      if (letter != byte || byte == '\\' || byte == traits_.unescaped_quote) spelling += '\\';
      spelling += letter;
    }
    return given(spelling);
  }

  Value arguments(const ToolCall& call) {
    if (traits_.wants_argument_strings) return given(to_json_text(sandbox_, call.arguments));
    if (traits_.unescaped_quote == 0) return call.arguments;
    Value dict = jinja::make_dict(sandbox_);
    for (const auto& [key, value] : call.arguments.entries()) {
      const bool is_string = value.is(jinja::Kind::text);
      jinja::set_entry(sandbox_, dict, key, is_string ? escaped(value.text()) : value);
    }
    return dict;
  }

  Value calls(const Message& message) {
    jinja::ListBuilder list(sandbox_);
    for (const ToolCall& call : message.calls) {
      list.push(object(
          {{"id", given(call.id)},
           {"type", own("function")},
           {"function", object({{"name", given(call.name)}, {"arguments", arguments(call)}})}}));
    }
    return list.finish();
  }

  jinja::Sandbox& sandbox_;
  const TemplateTraits& traits_;
};

}  // namespace

Value write_messages(jinja::Sandbox& sandbox, const Messages& messages,
                     const TemplateTraits& traits, bool marks_end) {
  MessageWriter writer(sandbox, traits);
  jinja::ListBuilder list(sandbox);
  for (const Message& message : messages) {
    list.push(writer.write(message, marks_end && &message == &messages.back()));
  }
  return list.finish();
}

PromptText erase_placeholders(PromptText prompt) {
  if (prompt.text.find(placeholder) == std::string::npos) return prompt;
  PromptText erased;
  for_each_stretch(prompt, [&](std::string_view text, bool is_plain) {
    if (is_plain) {
      const size_t begin = erased.text.size();
      if (erased.plain.empty() || erased.plain.back().end != begin) erased.plain.push_back({begin});
      erased.plain.back().end = begin + text.size();
    }
    for (size_t at = 0; !is_plain && (at = text.find(placeholder)) != std::string_view::npos;) {
      erased.text += text.substr(0, at);
      text.remove_prefix(at + placeholder.size());
    }
    erased.text += text;
  });
  return erased;
}

PromptText cut_at_end_mark(PromptText prompt) {
  size_t end = std::string::npos;
  for_each_stretch(prompt, [&](std::string_view text, bool is_plain) {
    const size_t at = is_plain ? std::string_view::npos : text.rfind(end_mark);
    if (at != std::string_view::npos) end = text.data() - prompt.text.data() + at;
  });
  if (end == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "the chat template drops the last message, so no reply can continue it");
  }
  // As in transformers, a template that trims a whole message also trims one that goes on.
  const bool is_trimmed = prompt.text[end + end_mark.size()] != ' ';
  std::erase_if(prompt.plain, [&](const PromptText::Range& range) { return range.begin >= end; });
  if (is_trimmed && !prompt.plain.empty() && prompt.plain.back().end == end) {
    PromptText::Range& last = prompt.plain.back();
    end = last.end = std::max(last.begin, prompt.text.find_last_not_of(" \t\r\n", end - 1) + 1);
    if (last.begin == last.end) prompt.plain.pop_back();
  }
  prompt.text.resize(end);
  return prompt;
}

}  // namespace tenon::chat
