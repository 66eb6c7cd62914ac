// The values that dialects spell alike. Each function throws a 400 that names the field at fault.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/server/base/members.hpp"
#include "host/server/jobs/generation.hpp"

namespace tenon::server {

inline constexpr std::string_view any_object_schema = R"({"type": "object"})";

/// A string that must be one of `names`, as its index among them.
size_t read_choice(const Field& field, std::initializer_list<std::string_view> names);

/// Empty if it is absent.
std::string read_optional_string(const Field& field);

/// Adds `more` after a blank line, which is left out if either is empty.
void append_paragraph(std::string& text, std::string_view more);

/// An object with a `type` and a `text`.
std::string read_text_part(const Field& field);

/// A string, or parts of text, which are joined with `gap`.
std::string read_text(const Field& field, std::string_view gap = "");

/// The same, without Claude Code's attribution line. That line is meant for Anthropic's billing,
/// and changes between requests, which would defeat the prefix cache. Nothing if it was all the
/// text.
std::optional<std::string> read_system_text(const Field& field, std::string_view gap = "");

/// A string or an array of token ids, or an array of up to `most` of these.
std::vector<Input> read_prompts(const Field& field, size_t most);

/// A JSON Schema's text, with its keys in their order.
std::string read_schema(const Field& field);

/// For a tool that its provider would run or define, such as a web search: reports it as ignored.
/// Throws if its `type` is a near miss of one of those that are `served`.
void leave_out_tool(const Field& tool, std::initializer_list<std::string_view> served);

/// Whether a tool's `allowed_callers` let the model itself call it. If not, it is reported as
/// ignored, since only a hosted code tool could.
bool allows_direct_calls(const Field& allowed_callers);

/// "`path` is `value`, but `remedy`"
[[noreturn]] void refuse_value(const Field& field, std::string_view remedy);

}  // namespace tenon::server
