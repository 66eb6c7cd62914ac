#pragma once

#include <string_view>

#include "core/text/jinja/value.hpp"

namespace tenon {

/// JSON as a template's value, with every string and key marked as the caller's. Fails with
/// invalid_argument, naming `what`, on bad JSON or on nesting deeper than a template can print.
jinja::Value parse_json_value(jinja::Sandbox& sandbox, std::string_view json,
                              std::string_view what);

}  // namespace tenon
