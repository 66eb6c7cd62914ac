#pragma once

#include <string>
#include <string_view>

#include "core/text/jinja/syntax.hpp"

namespace tenon::jinja {

/// Fails with invalid_file, naming the line.
Block parse(std::string_view source);

/// The complaint about a filter or test that does not exist.
std::string describe_unknown(const Expression& use);

}  // namespace tenon::jinja
