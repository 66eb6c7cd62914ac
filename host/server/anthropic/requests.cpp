#include "host/server/anthropic/history.hpp"
#include "host/server/anthropic/messages.hpp"
#include "host/server/anthropic/tools.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/generation_fields.hpp"
#include "host/server/jobs/reasoning_fields.hpp"

namespace tenon::server::anthropic {
namespace {

Chat read_chat(Members& body) {
  Chat chat{.thinking = false};  // As in Anthropic's API, there is none unless it is asked for.
  read_reasoning_fields(body, chat);
  read_output_format(body.take("output_format"), chat.reply);
  read_output_config(body.take("output_config"), chat);

  ToolList tools;
  const Field declared = body.take("tools");
  for (size_t i = 0; declared && i < declared.size(); ++i) read_tool(declared.item(i), tools);
  read_tool_choice(body.take("tool_choice"), chat.reply);

  const Field system = body.take("system");
  if (auto text = system ? read_system_text(system, "\n\n") : std::nullopt) {
    chat.messages.push_back({Role::system, std::move(*text)});
  }
  read_history(body.take("messages"), chat, tools);
  chat.reply.tools_json = tools.json();
  chat.continues_final_message =
      !chat.messages.empty() && chat.messages.back().role == Role::assistant;
  return chat;
}

Call read_request(const Field& body) {
  Members members(body);
  Call call{.generation = {.input_field = "messages"}, .stream = members.take("stream").flag()};
  call.generation.inputs.emplace_back(read_chat(members));
  // These may only start what a later request would need the server to remember.
  members.expect_off("thread", {R"({"type": "create"})"});
  members.expect_off("resumption", {R"({"type": "disabled"})", R"({"type": "enabled"})"});
  members.ignore_hints({"diagnostics", "task_budget", "container", "mcp_servers", "fallbacks"});
  finish_generation(members, call.generation, 0);
  return call;
}

}  // namespace

Call read_messages(const Field& body) {
  Call call = read_request(body);
  if (const Field limit = body.member("max_tokens"); !limit)
    limit.reject("an integer of 0 or more");
  const Field thinking = body.member("thinking");
  const bool shows_reasoning = !thinking.is_object() || !thinking.member("display") ||
                               thinking.member("display").string() == "summarized";
  call.writer = make_message_writer(shows_reasoning, call.generation.max_tokens == uint64_t{0});
  return call;
}

Call read_token_count(const Field& body) {
  Call call{.generation = read_request(body).generation, .writer = make_count_writer()};
  call.generation.goal = Goal::count;
  return call;
}

}  // namespace tenon::server::anthropic
