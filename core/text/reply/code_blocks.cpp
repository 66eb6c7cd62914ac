#include "core/text/reply/code_blocks.hpp"

#include <string>

#include "core/text/reply/chat_style.hpp"

namespace tenon {
namespace {

using namespace grammar;

/// What may stand before a fence: indentation, and the markers of quotes and of lists.
constexpr std::string_view before_closing_fence = " \t>";
constexpr std::string_view before_opening_fence = " \t>-+*0123456789.)";
constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

struct Fence {
  std::string_view character;
  uint32_t length;
};

class MarkdownLines {
 public:
  MarkdownLines(Grammar& g, const TextExits& exits)
      : g_(g), exits_(exits), newline_(g.literal("\n")), rest_(any_of(line_bytes())) {}

  FreeText text() {
    const Rule start = g_.declare();
    const Rule line_end = g_.choice({exits_.in_prose, g_.sequence({newline_, start})});
    const auto opens = [&](Fence fence, uint32_t longest, Rule language) {
      const Rule closed = g_.choice({exits_.after_block, g_.sequence({trailer(fence), line_end})});
      return g_.sequence(
          {run(fence.character, {fence.length, longest}), language,
           g_.choice({exits_.in_block, g_.sequence({newline_, block(fence, closed, true)})})});
    };
    const Rule language = any_of(line_bytes() & ~byte_set("`"));
    const Rule inline_code =
        g_.sequence({run("`", {3}), byte_other_than({"`"}), language, g_.literal("`"), rest_});
    const Rule plain = g_.choice(
        {Grammar::nothing, g_.sequence({byte_other_than({before_opening_fence, "`~"}), rest_}),
         too_short({"`", 3}), too_short({"~", 3}), inline_code});
    g_.define(start,
              g_.sequence(
                  {any_of(byte_set(before_opening_fence)),
                   g_.choice({g_.sequence({plain, line_end}), opens({"`", 3}, 3, language),
                              opens({"`", 4}, unbounded, language), opens({"~", 3}, 3, rest_)})}));
    return {start, g_.sequence({rest_, line_end})};
  }

 private:
  static ByteSet line_bytes() { return ~byte_set(std::string("\n") + ChatStyle::end_byte); }

  /// Any text has some reading, so wherever this stands, so may a plain token.
  Rule any_of(const ByteSet& set) { return g_.repeat(g_.bytes(set), {}, true); }

  Rule run(std::string_view character, Counts counts) {
    return g_.repeat(g_.literal(character), counts);
  }

  Rule byte_other_than(std::initializer_list<std::string_view> lists) {
    ByteSet set = line_bytes();
    for (const std::string_view list : lists) set &= ~byte_set(list);
    return g_.bytes(set);
  }

  Rule too_short(Fence fence) {
    return g_.sequence({run(fence.character, {1, fence.length - 1}),
                        g_.optional(g_.sequence({byte_other_than({fence.character}), rest_}))});
  }

  /// The rest of a closing fence's line.
  Rule trailer(Fence fence) {
    return g_.optional(g_.sequence({byte_other_than({fence.character, letters}), rest_}));
  }

  /// From the start of a block's first line. `closed` follows its closing fence.
  Rule block(Fence fence, Rule closed, bool may_nest) {
    const Rule start = g_.declare();
    const Rule line_end = g_.choice({exits_.in_block, g_.sequence({newline_, start})});
    const Rule code =
        g_.choice({Grammar::nothing, too_short(fence),
                   g_.sequence({byte_other_than({before_closing_fence, fence.character}), rest_})});
    Rule inner = line_end;
    if (may_nest) {
      const Rule nested = block(fence, g_.sequence({trailer(fence), line_end}), false);
      inner = g_.choice({exits_.in_block, g_.sequence({newline_, nested})});
    }
    const Rule fenced = g_.sequence(
        {run(fence.character, {fence.length}),
         g_.choice({closed, g_.sequence({g_.bytes(byte_set(letters)), rest_, inner})})});
    g_.define(start, g_.sequence({any_of(byte_set(before_closing_fence)),
                                  g_.choice({g_.sequence({code, line_end}), fenced})}));
    return start;
  }

  Grammar& g_;
  const TextExits& exits_;
  Rule newline_;
  Rule rest_;  ///< Of a line.
};

}  // namespace

FreeText text_with_code_blocks(Grammar& grammar, const TextExits& exits) {
  return MarkdownLines(grammar, exits).text();
}

}  // namespace tenon
