#include "core/text/chat/fitted_template.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text/chat/history.hpp"
#include "core/text/chat/json_values.hpp"
#include "core/text/chat/media_parts.hpp"
#include "core/text/chat/message_writer.hpp"
#include "core/text/chat/shown_schema.hpp"
#include "core/text/chat/tool_limits.hpp"

namespace tenon {
namespace {

using namespace chat;
using jinja::Value;

/// One rendering of a chat.
class Fitting {
 public:
  Fitting(const ChatTemplate& source, const TemplateTraits& traits,
          const ReasoningTags& reasoning_tags, const ChatInput& input)
      : source_(source),
        traits_(traits),
        reasoning_tags_(reasoning_tags),
        input_(input),
        sandbox_(limits_for(input)),
        values_(read_template_values(sandbox_, {input.messages_json, "", input.variables_json,
                                                input.add_generation_prompt})) {}

  /// Fails unless the chat's images and videos are of these kinds.
  void expect_media(const std::vector<bool>& is_video) {
    const std::vector<Part::Media> given = media_of(read_messages(sandbox_, values_.messages));
    if (std::ranges::equal(given, is_video, {}, &Part::Media::is_video)) return;
    fail(ErrorKind::invalid_argument,
         "the chat has {} parts of the type image or video, which do not match the {} media that "
         "were given in number or in kind",
         given.size(), is_video.size());
  }

  std::optional<MediaText> render_media(bool continues, bool moves_media,
                                        const MediaMarkers& markers) {
    PromptText text = render(continues, moves_media);
    auto places = find_media(text, written_media_, markers);
    if (!places) return std::nullopt;
    return MediaText{std::move(text), std::move(*places)};
  }

  PromptText render(bool continues, bool moves_media = false) {
    Messages messages = read_messages(sandbox_, values_.messages);
    if (moves_media) messages = with_media_in_user_turns(std::move(messages));
    if (continues) check_continuable(messages);
    if (continues && ends_with_empty_turn(messages)) {
      // A template may close the reasoning in a message, or choose its channel.
      messages.pop_back();
      continues = false;
      values_.add_generation_prompt = true;
    }
    check_other_roles(messages);
    fit_effort();
    const OrderedJson tools = fit_tools();
    messages =
        fit_history(sandbox_, std::move(messages), traits_, tools.empty() ? nullptr : &tools);
    if (!continues) return write(std::move(messages), false);

    check_continuable(messages);
    const std::optional<std::string> reasoning =
        open_reasoning_of(messages.back(), reasoning_tags_);
    values_.add_generation_prompt = reasoning.has_value();
    if (!reasoning) {
      PromptText prompt = cut_at_end_mark(write(std::move(messages), true));
      close_reasoning_before_text(prompt, reasoning_tags_);
      return prompt;
    }

    messages.pop_back();
    // Or the generation prompt may hold an empty block of reasoning.
    set_field(sandbox_, values_.variables, "enable_thinking", Value::boolean(true));
    PromptText prompt = write(std::move(messages), false);
    append_open_reasoning(prompt, *reasoning, reasoning_tags_);
    return prompt;
  }

 private:
  PromptText write(Messages messages, bool marks_end) {
    if (!traits_.takes_empty_reply)
      fill_empty_replies(std::span(messages).first(messages.size() - (marks_end ? 1 : 0)));
    fit_reasoning_switch();
    written_media_ = media_of(messages);
    values_.messages = write_messages(sandbox_, messages, traits_, marks_end);
    return erase_placeholders(source_.render(sandbox_, values_));
  }

  static void check_continuable(const Messages& messages) {
    if (messages.empty() || messages.back().role != Role::assistant ||
        !messages.back().calls.empty()) {
      fail(ErrorKind::invalid_argument,
           "a reply can only continue a last message that is the assistant's, and has no tool "
           "calls");
    }
  }

  static bool ends_with_empty_turn(const Messages& messages) {
    return messages.size() > 1 && messages[messages.size() - 2].role != Role::assistant &&
           !messages.back().has_content() && messages.back().reasoning.value_or("").empty();
  }

  static void fill_empty_replies(std::span<Message> messages) {
    for (Message& message : messages) {
      if (message.role != Role::assistant || message.has_content() || !message.calls.empty())
        continue;
      message.parts = {{.text = "..."}};
    }
  }

  std::string render_made_up(const Messages& messages, Value tools) {
    const Value written = write_messages(sandbox_, messages, traits_);
    return source_.render(sandbox_, {written, std::move(tools), values_.variables}).text;
  }

  /// A template that does not know a role may skip its messages without a word.
  void check_other_roles(const Messages& messages) {
    std::set<std::string> roles;
    for (const Message& message : messages) {
      if (message.role == Role::other) roles.insert(message.other_role);
    }
    for (const std::string& role : roles) {
      Message probe = Message::of(Role::other, "probe_role");
      probe.other_role = role;
      const std::string prompt =
          render_made_up({Message::of(Role::user, "?"), probe}, Value::none());
      if (prompt.find("probe_role") != std::string::npos) continue;
      fail(ErrorKind::invalid_argument, "the chat template drops messages of the role '{}'", role);
    }
  }

  void fit_reasoning_switch() {
    if (!traits_.switches_by_thinking || field(sandbox_, values_.variables, "thinking").is_given())
      return;
    const Value is_on = field(sandbox_, values_.variables, "enable_thinking");
    if (is_on.is_given()) set_field(sandbox_, values_.variables, "thinking", is_on);
  }

  /// Templates know different efforts, so each gets the nearest of its own.
  void fit_effort() {
    const auto level_of = [](std::string_view effort) {
      return std::ranges::find(effort_levels, effort) - std::begin(effort_levels);
    };
    const Value given = field(sandbox_, values_.variables, "reasoning_effort");
    if (!given.is(jinja::Kind::text) || level_of(given.text()) == std::ssize(effort_levels)) return;
    // Whoever asks for a little reasoning should not get none.
    const auto distance = [&](const std::string& effort) {
      return std::pair(effort == "none" && given.text() != "none",
                       std::abs(level_of(effort) - level_of(given.text())));
    };
    set_field(sandbox_, values_.variables, traits_.effort_variable,
              traits_.efforts.empty()
                  ? Value()
                  : jinja::make_text(sandbox_, std::ranges::min(traits_.efforts, {}, distance)));
  }

  /// Gives the tools to the template, or if it knows none, returns them.
  OrderedJson fit_tools() {
    if (input_.tools_json.empty()) return {};
    OrderedJson tools = parse_ordered_json(input_.tools_json, "tools");
    if (!tools.is_array() || tools.size() > max_tools ||
        !std::all_of(tools.begin(), tools.end(), std::mem_fn(&OrderedJson::is_object))) {
      fail(ErrorKind::invalid_argument, "tools must be an array of at most {} objects", max_tools);
    }
    if (tools.empty()) return {};
    chat::fit_tools(tools, traits_, [&](const OrderedJson& marked) {
      return render_made_up({Message::of(Role::user, "?")}, to_value(sandbox_, marked));
    });
    if (!traits_.writes_calls) return tools;
    values_.tools = to_value(sandbox_, tools);
    return {};
  }

  const ChatTemplate& source_;
  const TemplateTraits& traits_;
  const ReasoningTags& reasoning_tags_;
  const ChatInput& input_;
  jinja::Sandbox sandbox_;
  TemplateValues values_;
  std::vector<Part::Media> written_media_;
};

}  // namespace

FittedTemplate::FittedTemplate(ChatTemplate source, bool reads_calls, bool offers_tools,
                               ReasoningTags reasoning_tags)
    : source_(std::move(source)),
      traits_(probe_template(source_, reads_calls, offers_tools)),
      reasoning_tags_(std::move(reasoning_tags)) {}

PromptText FittedTemplate::render(const ChatInput& input, bool continues) const {
  return Fitting(source_, traits_, reasoning_tags_, input).render(continues);
}

MediaText FittedTemplate::render(const ChatInput& input, bool continues,
                                 const std::vector<bool>& is_video,
                                 const MediaMarkers& markers) const {
  const auto is_whole = [&](const std::optional<MediaText>& made) {
    return made && made->places.size() == is_video.size();
  };
  Fitting as_given(source_, traits_, reasoning_tags_, input);
  as_given.expect_media(is_video);
  try {
    if (auto made = as_given.render_media(continues, false, markers); is_whole(made)) return *made;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): any other cause fails again below.
  }
  auto made =
      Fitting(source_, traits_, reasoning_tags_, input).render_media(continues, true, markers);
  if (is_whole(made)) return *made;
  fail(ErrorKind::invalid_argument,
       "the model's chat template does not write {} once for each image; it may be the template of "
       "a "
       "text-only version",
       markers.image);
}

}  // namespace tenon
