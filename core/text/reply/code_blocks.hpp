// Markdown's blocks of code in a reply, where a tag is only an example.
#pragma once

#include "core/text/grammar/grammar.hpp"

namespace tenon {

/// What may follow a text, by where it stops.
struct TextExits {
  grammar::Rule in_prose;
  grammar::Rule after_block;  ///< Straight behind a closing fence. `in_prose` may stand there too.
  grammar::Rule in_block;
};

struct FreeText {
  grammar::Rule from_start;
  grammar::Rule from_middle;  ///< Of a line.
};

/// Any text, and then an exit. As in CommonMark, a fence begins a line. Unlike there, a fence with
/// a language opens an inner block, since models nest them so. Each text has one reading, and so no
/// cut is needed to leave prose.
FreeText text_with_code_blocks(grammar::Grammar& grammar, const TextExits& exits);

}  // namespace tenon
