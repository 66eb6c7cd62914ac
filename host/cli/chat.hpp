#pragma once

#include "host/cli/console.hpp"
#include "host/cli/responder.hpp"

namespace tenon::cli {

/// Takes messages from the terminal and answers each, until the user leaves.
void chat(Responder& responder, Console& console);

}  // namespace tenon::cli
