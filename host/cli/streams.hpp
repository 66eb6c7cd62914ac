#pragma once

#include <string>
#include <string_view>

#include "core/support/write_all.hpp"

namespace tenon::cli {

/// Whoever read the standard output has left, as `head` does. It is nothing to complain about.
struct OutputClosed : std::exception {};

/// Writes to the standard output, unbuffered, and throws if it cannot.
void print(std::string_view text);

/// Appends what one read() gives, and returns false at the end. Ctrl-C fails it as `cancelled`.
bool read_some(int descriptor, std::string_view name, std::string& text);

/// What messages call the file `path`.
std::string input_name(const std::string& path);

/// The exact bytes of a file or a pipe. "-" is the standard input.
std::string read_input(const std::string& path);

/// Throws `io` for the call that has just failed: "cannot `verb` `name`: why".
[[noreturn]] void fail_to(std::string_view verb, std::string_view name);

}  // namespace tenon::cli
