#pragma once

#include <string>
#include <string_view>

#include "core/text/grammar/json_document.hpp"
#include "core/text/jinja/value.hpp"

namespace tenon {

/// JSON as a template's value, with every string and key marked as the caller's. Fails with
/// invalid_argument, naming `what`, on bad JSON or on nesting deeper than a template can print.
jinja::Value parse_json_value(jinja::Sandbox& sandbox, std::string_view json,
                              std::string_view what);

/// The same, from JSON that has been parsed.
jinja::Value to_value(jinja::Sandbox& sandbox, const OrderedJson& json);

/// As a template's `tojson` writes it.
std::string to_json_text(jinja::Sandbox& sandbox, const jinja::Value& value);

/// Undefined if the dict has no such key.
jinja::Value field(jinja::Sandbox& sandbox, const jinja::Value& dict, std::string_view key);
void set_field(jinja::Sandbox& sandbox, const jinja::Value& dict, std::string_view key,
               jinja::Value value);

}  // namespace tenon
