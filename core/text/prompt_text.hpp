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

}  // namespace tenon
