#pragma once

#include <memory>
#include <string_view>

#include "core/text/reply/reply_builder.hpp"

namespace tenon {

std::string_view python_keyword(const OrderedJson& null_or_boolean);

/// How a string holds control characters, such as a tab. They may always be escaped.
enum class Controls { escaped, as_they_are };

/// Values as Python's `repr` writes them, with the marks that turn them into JSON.
std::unique_ptr<grammar::Notation> make_python_notation(ReplyBuilder& reply,
                                                        Controls controls = Controls::escaped);

}  // namespace tenon
