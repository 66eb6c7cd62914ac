#include "host/cli/user_text.hpp"

#include <algorithm>

#include "core/support/utf8.hpp"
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

std::string read_user_text(const std::string& path, const Log& log) {
  const std::string name = path == "-" ? "the standard input" : path;
  std::string text = read_input(path);
  drop_byte_order_mark(text, name);
  unify_line_ends(text);

  if (text.find('\0') != std::string::npos) {
    log.warn("{} holds NUL bytes, as UTF-16 does. It is read as UTF-8; save it so", name);
  } else if (const size_t valid = utf8::valid_prefix(text); valid < text.size()) {
    log.warn("{} is not UTF-8, from line {} on. Such bytes are read as U+FFFD; save it as UTF-8",
             name, std::count(text.data(), text.data() + valid, '\n') + 1);
  }
  return text;
}

}  // namespace tenon::cli
