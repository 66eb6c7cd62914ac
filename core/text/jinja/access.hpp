#pragma once

#include "core/text/jinja/value.hpp"

// Reaching into values. Strings are indexed by code point.

namespace tenon::jinja {

/// `owner.name`: a method if there is one, else an item, else undefined.
Value get_attribute(Sandbox& sandbox, const Value& owner, const Value& name);

/// `owner[key]`: an item if there is one, else a method, else undefined.
Value get_item(Sandbox& sandbox, const Value& owner, const Value& key);

/// `owner[start:stop:step]`. A bound that is left out is none.
Value get_slice(Sandbox& sandbox, const Value& owner, const Value& start, const Value& stop,
                const Value& step);

int64_t length_of(Sandbox& sandbox, const Value& value);

/// What a loop over `value` visits, as an ordinary list.
Value to_list(Sandbox& sandbox, const Value& value);

/// A dict's keys and values as a list of pairs.
Value to_pairs(Sandbox& sandbox, const Value& dict);

}  // namespace tenon::jinja
