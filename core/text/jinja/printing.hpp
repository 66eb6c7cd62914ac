#pragma once

#include "core/text/jinja/value.hpp"

// Values as text. A string's characters keep their origin, escaped or not. Numbers, quotes and
// brackets count as the template's.

namespace tenon::jinja {

/// Python's `str`.
Value to_text(Sandbox& sandbox, const Value& value);

/// Python's `repr`.
Value to_repr(Sandbox& sandbox, const Value& value);

/// The options of Python's `json.dumps`. Strings that are not given take its defaults.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  Value indent;
  Value item_separator;
  Value key_separator;
};

Value to_json(Sandbox& sandbox, const Value& value, const JsonStyle& style);

}  // namespace tenon::jinja
