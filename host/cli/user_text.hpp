#pragma once

#include <string>

namespace tenon::cli {

/// A prompt, a schema or a corpus, the same whichever editor saved it: through decode_text(), and
/// with LF for CRLF, or for CR if it has no LF. "-" is the standard input.
std::string read_user_text(const std::string& path);

}  // namespace tenon::cli
