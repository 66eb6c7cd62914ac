#include "host/server/base/hide_paths.hpp"

#include <algorithm>
#include <array>

#include "core/support/text.hpp"

namespace tenon::server {
namespace {

constexpr size_t npos = std::string_view::npos;

/// "Input/output" and "owner/repo" are not paths.
bool is_path(std::string_view word) {
  if (word.size() < 2 || !contains(word, "/")) return false;
  return word.starts_with('/') || contains(word, ".") || std::ranges::count(word, '/') > 1;
}

/// Where the word at `at` ends, without the punctuation that follows it.
size_t end_of_word(std::string_view text, size_t at) {
  const std::string_view through = text.substr(0, text.find_first_of(" \n", at));
  return std::max(at, through.find_last_not_of(":;,.)]'\"") + 1);
}

/// Folders may have spaces in their names, so a path runs to the last slash of its clause, unless
/// another path starts first.
size_t end_of_path(std::string_view text, size_t start) {
  size_t limit = npos;
  for (const std::string_view mark : {": ", "; ", " /", "\n"}) {
    limit = std::min(limit, text.find(mark, start));
  }
  return end_of_word(text, text.substr(0, limit).rfind('/') + 1);
}

std::string_view shown_part(std::string_view path) {
  constexpr std::array standard{".json", ".jinja", ".txt"};
  const auto ends = [&](std::string_view extension) { return path.ends_with(extension); };
  return std::ranges::any_of(standard, ends) ? path.substr(path.rfind('/')) : "";
}

}  // namespace

std::string hide_paths(std::string_view message) {
  std::string shown;
  for (size_t at = 0; at < message.size();) {
    const size_t start = std::min(message.find_first_not_of(" \n(['\"", at), message.size());
    shown += message.substr(at, start - at);
    at = std::min(message.find_first_of(" \n", start), message.size());
    if (is_path(message.substr(start, end_of_word(message, start) - start))) {
      at = end_of_path(message, start);
      shown.append("<path>").append(shown_part(message.substr(start, at - start)));
    } else {
      shown += message.substr(start, at - start);
    }
  }
  return shown;
}

}  // namespace tenon::server
