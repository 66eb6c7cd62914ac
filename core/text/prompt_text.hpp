#pragma once

#include <cstddef>
#include <string>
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

}  // namespace tenon
