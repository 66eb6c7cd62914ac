// The switches for reasoning. Every chat dialect takes those of the others, and of other servers.
#pragma once

#include "host/server/base/members.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server {

/// `thinking`, `reasoning`, `reasoning_effort`, `think`, `enable_thinking` and
/// `chat_template_kwargs`. Where they disagree, the later in this list wins.
void read_reasoning_fields(Members& body, Chat& chat);

/// An object with an `effort`, as Responses has it. It may be absent.
void read_reasoning_object(const Field& field, Chat& chat);

/// "none" switches reasoning off, and any other level switches it on. It may be absent.
void read_effort(const Field& field, Chat& chat);

}  // namespace tenon::server
