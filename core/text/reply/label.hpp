#pragma once

#include <cstdint>

namespace tenon {

/// What the bytes after a mark in a reply's grammar are. Unless it is a `call`, a mark's own text
/// is JSON for the arguments, which is how other notations are translated.
enum class Label : uint8_t {
  syntax,  ///< Dropped.
  text,
  reasoning,
  reasoning_tag,  ///< Dropped, but counted as reasoning.
  paragraph,      ///< Dropped. Any further text is a new paragraph.
  overrun,        ///< Dropped with all that follows, since the reply should have ended here.
  call,           ///< The mark's text is the name of a tool.
  json,           ///< Arguments as they are.
  object,         ///< The same, from the start of an object whose keys are marked.
  object_end,     ///< The same, from its end.
  string,         ///< The characters of a string, still to be escaped.
  key,            ///< The same, of a parameter's name.
  code_point,     ///< One character of a string, in hexadecimal.
};

}  // namespace tenon
