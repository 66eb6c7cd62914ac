#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace tenon {

/// It keeps the order of keys, which prompts and replies follow.
using OrderedJson = nlohmann::ordered_json;

/// Fails as invalid_argument, calling the text `what`, unless it is JSON of at most 64 levels and
/// 4,096 keys in an object. Finding a key takes linear time, hence the second limit.
OrderedJson parse_ordered_json(std::string_view text, std::string_view what);

/// The same for a text that holds JSON Schemas. Under `const` and `enum`, an integer beyond 64 bits
/// is kept as a binary value of its digits, since a double would round it.
OrderedJson parse_schema_json(std::string_view text, std::string_view what);

/// These two also know such an integer.
bool is_number(const OrderedJson& value);
std::string spell_number(const OrderedJson& number);

/// A JSON string's contents, without its quotes. Bytes above 127 stay as they are.
void append_json_escaped(std::string& out, std::string_view text);

}  // namespace tenon
