#include "host/cli/user_text.hpp"

#include <algorithm>

#include "host/cli/streams.hpp"
#include "loaders/files/file.hpp"

namespace tenon::cli {
namespace {

/// A lone CR ends a line only in a text that has no LF. Elsewhere it is content, as in a log.
void unify_line_ends(std::string& text) {
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
    return;
  }
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
}

}  // namespace

std::string read_user_text(const std::string& path) {
  std::string text = decode_text(read_input(path), input_name(path));
  unify_line_ends(text);
  return text;
}

}  // namespace tenon::cli
