#pragma once

#include "host/server/base/members.hpp"
#include "host/server/jobs/tool_list.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server::anthropic {

/// A tool of one of Anthropic's own types is left out, and reported.
void read_tool(const Field& field, ToolList& tools, bool redefines = false);

/// The `tool` of a `tool_addition` or a `tool_removal` block.
void read_tool_change(const Field& field, bool is_addition, ToolList& tools);

/// It may be absent.
void read_tool_choice(const Field& field, api::ReplyOptions& reply);

}  // namespace tenon::server::anthropic
