#pragma once

#include "core/text/grammar/grammar.hpp"
#include "core/text/grammar/number_range.hpp"

namespace tenon::grammar {

/// JSON's numbers in the range, with enough digits for any double. An integer that is longer than
/// 64 bits and than its lower bound is an unusual text. With `takes_any_double`, so are the other
/// ways in which Python writes a valid one: 5.0 and 1e+16 are integers to JSON Schema.
Rule number_rule(Grammar& grammar, const NumberRange& range, bool takes_any_double);

}  // namespace tenon::grammar
