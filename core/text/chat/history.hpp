#pragma once

#include "core/text/chat/chat.hpp"
#include "core/text/chat/template_traits.hpp"
#include "core/text/grammar/json_document.hpp"

namespace tenon::chat {

/// Rewrites a history into one that such a template takes, with no text dropped. `tools` are those
/// that the messages must describe, since the template cannot, or null.
Messages fit_history(jinja::Sandbox& sandbox, Messages messages, const TemplateTraits& traits,
                     const OrderedJson* tools);

}  // namespace tenon::chat
