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

/// Any text, and then an exit. Three or more backticks open a block, unless they are being talked
/// about. As many close it, unless a language follows them. Each text has one reading, so no cut
/// is needed to leave prose.
grammar::Rule text_with_code_blocks(grammar::Grammar& grammar, const TextExits& exits);

}  // namespace tenon
