// POST /v1/responses. Nothing is stored, so each request carries its whole history.

#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/generation_fields.hpp"
#include "host/server/jobs/reasoning_fields.hpp"
#include "host/server/openai/requests.hpp"
#include "host/server/openai/response_input.hpp"
#include "host/server/openai/response_writer.hpp"

namespace tenon::server::openai {
namespace {

std::string repeated_members(const Field& body) {
  std::string text;
  for (const auto& [key, otherwise] : {std::pair{"instructions", "null"},
                                       {"max_output_tokens", "null"},
                                       {"metadata", "{}"},
                                       {"parallel_tool_calls", "true"},
                                       {"reasoning", "null"},
                                       {"temperature", "null"},
                                       {"text", R"({"format":{"type":"text"}})"},
                                       {"tool_choice", R"("auto")"},
                                       {"tools", "[]"},
                                       {"top_p", "null"},
                                       {"truncation", R"("disabled")"}}) {
    const Field field = body.member(key);
    text += fmt::format(R"("{}":{},)", key, field ? field.compact() : otherwise);
  }
  return text;
}

void refuse_state(Members& body) {
  for (const std::string_view key : {"previous_response_id", "conversation"}) {
    if (!body.take(key)) continue;
    throw ApiError(400, "unsupported_parameter",
                   fmt::format("{} is not supported, since nothing is stored: send the whole "
                               "history as input",
                               key),
                   std::string(key));
  }
}

/// Whether it asks for `encrypted_content`. The other values add to hosted tools' items.
bool read_include(const Field& include) {
  bool wants_opaque_reasoning = false;
  for (size_t i = 0; include && i < include.size(); ++i) {
    const Field item = include.item(i);
    if (item.string() == "message.output_text.logprobs") {
      refuse_value(item, "only chats and completions have logprobs");
    } else if (item.string() == "reasoning.encrypted_content") {
      wants_opaque_reasoning = true;
    } else {
      item.report_as_ignored(item.string());
    }
  }
  return wants_opaque_reasoning;
}

Chat read_prompt(Members& body, ToolReader& tools) {
  Chat chat;
  read_reasoning_fields(body, chat);
  if (const Field field = body.take("text")) {
    Members text(field);
    read_format(text.take("format"), chat.reply);
    text.ignore_hints({"verbosity"});
    text.finish();
  }
  const Field instructions = body.take("instructions");
  if (auto text = instructions ? read_system_text(instructions) : std::nullopt) {
    chat.messages.push_back({Role::system, std::move(*text)});
  }
  tools.read(body.take("tools"));
  if (const Field input = body.take("input"); input || !instructions) {
    read_input(input, chat, tools);
  }
  tools.read_choice_into(body, chat.reply);
  return chat;
}

}  // namespace

Call read_response(const Field& body) {
  Members members(body);
  refuse_state(members);
  ToolReader tools(ToolReader::Layout::flat);
  Call call{.generation = {.input_field = "input"}, .stream = members.take("stream").flag()};
  Generation& generation = call.generation;
  generation.inputs.emplace_back(read_prompt(members, tools));
  generation.has_unenforced_grammar = tools.has_grammar();
  const Field truncation = members.take("truncation");
  generation.drops_old_turns = truncation && read_choice(truncation, {"disabled", "auto"}) == 1;

  const Field cache = members.take("prompt_cache_options");
  const bool is_prewarm = cache.is_object() && cache.member("prewarm").flag();
  call.writer = make_response_writer({.repeated = repeated_members(body),
                                      .tools = tools.origins(),
                                      .has_opaque_reasoning = read_include(members.take("include")),
                                      .is_prewarm = is_prewarm});
  members.ignore({"stream_options", "max_tool_calls"});
  members.ignore_hints({"personality", "image"});
  finish_generation(members, generation, 1);
  if (is_prewarm) generation.max_tokens = 0;
  return call;
}

Call read_input_token_count(const Field& body) {
  Call call{.generation = read_response(body).generation, .writer = make_input_token_writer()};
  call.generation.goal = Goal::count;
  return call;
}

}  // namespace tenon::server::openai
