#pragma once

#include <string_view>

#include "core/text/chat/chat.hpp"
#include "core/text/chat/template_traits.hpp"

namespace tenon::chat {

/// Rewrites a history into one that such a template takes, with no text dropped. If the template
/// knows no tools, `tool_list` describes them, one on a line.
Messages fit_history(jinja::Sandbox& sandbox, Messages messages, const TemplateTraits& traits,
                     std::string_view tool_list);

}  // namespace tenon::chat
