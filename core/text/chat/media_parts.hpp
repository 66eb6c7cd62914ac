// The images and videos of a chat, on their way through its template.
#pragma once

#include <optional>
#include <vector>

#include "core/text/chat/chat.hpp"
#include "core/text/prompt_text.hpp"

namespace tenon::chat {

/// In the order of the messages.
std::vector<Part::Media> media_of(const Messages& messages);

/// Most templates write images only for the user. So those of tool results and other roles move to
/// a turn of the user's that follows them.
Messages with_media_in_user_turns(Messages messages);

/// Nothing unless the template has written just the markers of `media`, in their order. A message's
/// own text is never taken for one.
std::optional<std::vector<MediaPlace>> find_media(const PromptText& prompt,
                                                  const std::vector<Part::Media>& media,
                                                  const MediaMarkers& markers);

}  // namespace tenon::chat
