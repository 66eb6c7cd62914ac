#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// A rendered prompt that remembers which bytes came from messages and not from the template. The
/// tokenizer makes no control token from those, so a message cannot forge a turn.
struct PromptText {
  struct Range {
    size_t begin = 0;
    size_t end = 0;

    bool operator==(const Range&) const = default;
  };

  std::string text;
  std::vector<Range> plain;  ///< Byte ranges of `text`: ascending, disjoint and not empty.
};

/// What a chat template writes for an image, and for a video.
struct MediaMarkers {
  std::string_view image;
  std::string_view video;
};

/// Where a prompt has one of those, and for which of the chat's images and videos.
struct MediaPlace {
  PromptText::Range marker;
  size_t index = 0;
};

/// Calls `visit(text, is_plain)` for each stretch of one origin.
void for_each_stretch(const PromptText& prompt, const auto& visit) {
  const std::string_view text = prompt.text;
  size_t at = 0;
  for (const auto [begin, end] : prompt.plain) {
    visit(text.substr(at, begin - at), false);
    visit(text.substr(begin, end - begin), true);
    at = end;
  }
  visit(text.substr(at), false);
}

}  // namespace tenon
