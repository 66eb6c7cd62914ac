#pragma once

#include "host/server/openai/tools.hpp"

namespace tenon::server::openai {

/// Appends a response's `input` to `chat`. Some items change the tools, the effort or the format,
/// so the request's own are read first.
void read_input(const Field& input, Chat& chat, ToolReader& tools);

}  // namespace tenon::server::openai
