#pragma once

#include "core/text/jinja/builtins.hpp"

namespace tenon::jinja {

/// `pattern % arguments`, where the arguments are a tuple, a dict or one value.
Value format_percent(Sandbox& sandbox, const Value& pattern, const Value& arguments);

/// `str.format`, with fields that are empty, a position or a keyword.
Value format_braces(const Call& call);

}  // namespace tenon::jinja
