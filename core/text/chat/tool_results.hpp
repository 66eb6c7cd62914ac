#pragma once

#include "core/text/chat/chat.hpp"

namespace tenon::chat {

/// Puts each result right behind its call's turn, in the order of the calls, since most templates
/// pair them by position. A call gets an id that no other of its turn has, and its result gets that
/// and the function's name. A result whose call is not in the history stays where it is.
Messages bind_results(Messages messages);

/// How many of the messages after this one are the results of its calls, once they are bound.
size_t count_results(const Messages& messages, size_t turn);

}  // namespace tenon::chat
