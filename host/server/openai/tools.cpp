#include "host/server/openai/tools.hpp"

#include <set>
#include <utility>

#include <fmt/core.h>

#include "host/server/jobs/fields.hpp"
#include "host/server/openai/custom_tool.hpp"

namespace tenon::server::openai {
namespace {

std::string type_of(const Field& tool) {
  const Field type = tool.member("type");
  return type ? type.string() : "function";
}

bool is_callable(std::string_view type) { return type == "function" || type == "custom"; }

/// The tool that a choice names, in either layout.
std::string read_reference(const Field& field) {
  Members reference(field);
  const std::string type = type_of(field);
  reference.ignore({"type", "description", "parameters", "strict"});
  std::string name;
  if (const Field nested = reference.take(type)) {
    Members inner(nested);
    name = read_tool_name(inner);
    inner.finish();
  } else {
    name = read_tool_name(reference);
  }
  reference.finish();
  if (name.empty()) field.reject("the name of a tool");
  return name;
}

}  // namespace

std::string read_tool_name(Members& object) {
  const std::string space = read_optional_string(object.take("namespace"));
  return (space.empty() ? "" : space + '.') + object.take("name").string();
}

void ToolReader::read(const Field& tools, bool redefines) {
  for (size_t i = 0; tools && i < tools.size(); ++i) {
    const Field tool = tools.item(i);
    if (type_of(tool) == "namespace") {
      read_namespace(tool, redefines);
    } else {
      read_tool(tool, {.redefines = redefines});
    }
  }
}

void ToolReader::read_namespace(const Field& field, bool redefines) {
  // Each of its tools repeats its name and description, which must not multiply the request.
  constexpr size_t most_repeated_bytes = 1 << 20;
  Members members(field);
  const Scope scope{members.take("name").string(),
                    read_optional_string(members.take("description")), redefines};
  const Field tools = members.take("tools");
  repeated_bytes_ += (scope.space.size() + scope.description.size()) * tools.size();
  if (repeated_bytes_ > most_repeated_bytes) {
    field.reject("a namespace with a shorter description, or fewer tools");
  }
  for (size_t i = 0; i < tools.size(); ++i) read_tool(tools.item(i), scope);
  members.ignore({"type"});
  members.finish();
}

void ToolReader::read_tool(const Field& field, const Scope& scope) {
  const std::string type = type_of(field);
  if (!is_callable(type)) return leave_out_tool(field, {"function", "custom", "namespace"});
  Members tool(field);
  tool.ignore({"type", "cache_control", "defer_loading"});
  if (layout_ == Layout::flat) return read_definition(tool, type == "custom", scope);
  Members definition(tool.take(type));
  definition.ignore({"type", "defer_loading"});
  read_definition(definition, type == "custom", scope);
  tool.finish();
}

void ToolReader::read_definition(Members& definition, bool is_custom, const Scope& scope) {
  Tool tool{
      .name = (scope.space.empty() ? "" : scope.space + '.') + definition.take("name").string(),
      .description = scope.description};
  append_paragraph(tool.description, read_optional_string(definition.take("description")));
  if (is_custom) {
    append_paragraph(tool.description, describe_format(definition.take("format")));
    tool.parameters = custom_tool_schema;
  } else {
    if (const Field schema = definition.take("parameters")) tool.parameters = read_schema(schema);
    tool.is_strict = definition.take("strict").flag();
    definition.expect_off("input_schema", {});
  }
  if (const Field schema = definition.take("output_schema")) {
    append_paragraph(tool.description, "Its output has this JSON Schema: " + schema.compact());
  }
  tool.is_offered = allows_direct_calls(definition.take("allowed_callers"));
  definition.ignore_hints({"async"});
  definition.finish();
  origins_[tool.name] = {scope.space, is_custom};
  tools_.add(std::move(tool), scope.redefines);
}

std::string ToolReader::describe_format(const Field& field) {
  if (!field) return {};
  Members format(field);
  std::string text;
  if (read_choice(format.take("type"), {"text", "grammar"}) == 1) {
    Members nested(layout_ == Layout::nested ? format.take("grammar") : field);
    Members& grammar = layout_ == Layout::nested ? nested : format;
    const bool is_regex = read_choice(grammar.take("syntax"), {"lark", "regex"}) == 1;
    text = fmt::format("The input must match this {}:\n{}",
                       is_regex ? "regular expression" : "Lark grammar",
                       grammar.take("definition").string());
    grammar.finish();
    has_grammar_ = true;
  }
  format.finish();
  return text;
}

void ToolReader::read_choice_into(Members& body, api::ReplyOptions& reply) const {
  reply.tools_json = tools_.json();
  const Field parallel = body.take("parallel_tool_calls");
  reply.single_call = parallel && !parallel.flag();
  const Field choice = body.take("tool_choice");
  if (!choice.is_object()) {
    if (!choice) return;
    reply.tool_choice =
        static_cast<tenon_tool_choice>(read_choice(choice, {"auto", "none", "required"}));
  } else if (type_of(choice) == "allowed_tools") {
    const Field nested = choice.member("allowed_tools");
    read_allowed_tools(nested ? nested : choice, reply);
  } else if (is_callable(type_of(choice))) {
    reply.tool_name = read_reference(choice);
    reply.tool_choice = TENON_TOOLS_REQUIRED;
    reply.single_call = true;
  } else {
    refuse_value(choice.member("type"), "only a function or a custom tool can be required");
  }
}

void ToolReader::read_allowed_tools(const Field& field, api::ReplyOptions& reply) const {
  Members allowed(field);
  const Field mode = allowed.take("mode");
  const bool is_required = mode && read_choice(mode, {"auto", "required"}) == 1;
  const Field references = allowed.take("tools");
  std::set<std::string> names;
  std::set<std::string> spaces;
  for (size_t i = 0; i < references.size(); ++i) {
    const Field reference = references.item(i);
    if (is_callable(type_of(reference))) {
      names.insert(read_reference(reference));
    } else if (type_of(reference) == "namespace") {
      spaces.insert(reference.member("name").string());
    } else {
      leave_out_tool(reference, {"function", "custom", "namespace"});
    }
  }
  for (const auto& [name, origin] : origins_) {
    if (spaces.contains(origin.space)) names.insert(name);
  }
  allowed.ignore({"type"});
  allowed.finish();
  if (names.empty() && is_required) references.reject("an array with a function or a custom tool");
  reply.allowed_tools.assign(names.begin(), names.end());
  reply.tool_choice = is_required     ? TENON_TOOLS_REQUIRED
                      : names.empty() ? TENON_TOOLS_NONE
                                      : TENON_TOOLS_AUTO;
}

}  // namespace tenon::server::openai
