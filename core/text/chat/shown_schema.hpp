#pragma once

#include <functional>
#include <string>

#include "core/text/chat/template_traits.hpp"
#include "core/text/grammar/json_document.hpp"

namespace tenon::chat {

/// Gives the prompt of a made-up chat that offers these tools.
using ToolRenderer = std::function<std::string(const OrderedJson& tools)>;

/// Rewrites tools into those that such a template can show. Where its notation would hide a value,
/// a property or a description, that part of the schema joins a description as JSON. Replies are
/// held to the original schemas.
void fit_tools(OrderedJson& tools, const TemplateTraits& traits, const ToolRenderer& render);

}  // namespace tenon::chat
