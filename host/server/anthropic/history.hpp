#pragma once

#include "host/server/base/members.hpp"
#include "host/server/jobs/tool_list.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server::anthropic {

/// Appends `messages` to `chat`. A system message may change the tools or the effort, so the
/// request's own are read first.
void read_history(const Field& messages, Chat& chat, ToolList& tools);

/// An `output_config`, of the request or of a system message. It may be absent.
void read_output_config(const Field& field, Chat& chat);

/// Its `format`, which may be absent.
void read_output_format(const Field& field, api::ReplyOptions& reply);

}  // namespace tenon::server::anthropic
