#pragma once

#include "host/cli/console.hpp"
#include "host/cli/conversation.hpp"

namespace tenon::cli {

/// Takes messages from the terminal and answers each, until the user leaves.
void chat(Conversation& conversation, Console& console);

}  // namespace tenon::cli
