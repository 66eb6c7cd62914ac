#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// A view of a text, and of which of its bytes may not become part of a control token.
struct MarkedView {
  std::string_view text;
  std::string_view plain;  ///< One flag for each byte of `text`.

  MarkedView slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), plain.substr(begin, end - begin)};
  }
  bool has_plain() const { return plain.find_first_not_of('\0') != std::string_view::npos; }
};

/// Owns what a MarkedView shows.
struct MarkedText {
  std::string text;
  std::string plain;

  MarkedView view() const { return {text, plain}; }

  void append(MarkedView part) {
    text += part.text;
    plain += part.plain;
  }
  void append(std::string_view part, bool is_plain) {
    text += part;
    plain.resize(text.size(), is_plain ? 1 : 0);
  }
};

}  // namespace tenon
