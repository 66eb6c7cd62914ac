#pragma once

#include <string>

#include "core/support/log.hpp"

namespace tenon::cli {

/// A prompt, a schema or a corpus, the same whichever editor saved it: without a byte order mark,
/// and with LF for CRLF, or for CR if it has no LF. It warns if that is not UTF-8. "-" is the
/// standard input.
std::string read_user_text(const std::string& path, const Log& log);

}  // namespace tenon::cli
