#include "host/server/anthropic/tools.hpp"

#include <utility>

#include "host/server/jobs/fields.hpp"

namespace tenon::server::anthropic {

void read_tool(const Field& field, ToolList& tools, bool redefines) {
  Members members(field);
  if (const Field type = members.take("type"); type && type.string() != "custom") {
    if (type.string() == "function") refuse_value(type, "a tool here has an input_schema");
    return leave_out_tool(field, {"custom"});
  }
  Tool tool{.name = members.take("name").string(),
            .description = read_optional_string(members.take("description")),
            .is_strict = members.take("strict").flag(),
            .is_offered = allows_direct_calls(members.take("allowed_callers"))};
  if (const Field schema = members.take("input_schema")) tool.parameters = read_schema(schema);
  if (const Field examples = members.take("input_examples")) {
    append_paragraph(tool.description, "Examples of its input: " + examples.compact());
  }
  members.expect_off("parameters", {});
  members.ignore({"cache_control", "defer_loading", "eager_input_streaming"});
  members.finish();
  tools.add(std::move(tool), redefines);
}

void read_tool_change(const Field& field, bool is_addition, ToolList& tools) {
  const std::string type = field.member("type").string();
  if (type == "tool_definition" && is_addition) {
    return read_tool(field.member("definition"), tools, true);
  }
  Tool* tool = type == "tool_reference" ? tools.find(field.member("name").string()) : nullptr;
  if (tool != nullptr) {
    tool->is_offered = is_addition;
  } else {
    field.report_as_ignored(type);  // It names a tool that was left out.
  }
}

void read_tool_choice(const Field& field, api::ReplyOptions& reply) {
  if (!field) return;
  constexpr size_t named = 3;
  Members choice(field);
  const size_t type = read_choice(choice.take("type"), {"auto", "none", "any", "tool"});
  reply.tool_choice = type == named ? TENON_TOOLS_REQUIRED : static_cast<tenon_tool_choice>(type);
  reply.single_call = choice.take("disable_parallel_tool_use").flag() || type == named;
  if (type == named) {
    const Field name = choice.take("name");
    reply.tool_name = name.string();
    if (reply.tool_name.empty()) name.reject("the name of a tool");
  }
  choice.finish();
}

}  // namespace tenon::server::anthropic
