// From typed messages to a template's values.
//
// Templates test a text for being empty, and cut it at tags such as </think>. Where that would
// raise or lose text, an invisible placeholder hides the text's form, and is erased from the
// prompt.
#pragma once

#include "core/text/chat/chat.hpp"
#include "core/text/chat/template_traits.hpp"

namespace tenon::chat {

/// With `marks_end`, the end of the last message's text is marked for `cut_at_end_mark`.
jinja::Value write_messages(jinja::Sandbox& sandbox, const Messages& messages,
                            const TemplateTraits& traits, bool marks_end = false);

PromptText erase_placeholders(PromptText prompt);

/// Drops all that follows the last message's text, so that a reply continues it.
PromptText cut_at_end_mark(PromptText prompt);

}  // namespace tenon::chat
