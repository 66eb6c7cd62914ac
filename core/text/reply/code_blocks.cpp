#include "core/text/reply/code_blocks.hpp"

#include <string>

#include "core/text/reply/chat_style.hpp"

namespace tenon {

using namespace grammar;

Rule text_with_code_blocks(Grammar& g, const TextExits& exits) {
  const ByteSet others = ~byte_set(std::string("`") + ChatStyle::end_byte);
  const ByteSet after_mention = byte_set(" '\"),.");
  const ByteSet letters = byte_set("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
  const Rule backtick = g.literal("`");
  const auto backticks = [&](uint32_t least, uint32_t most = unbounded) {
    return g.repeat(backtick, {least, most});
  };
  // It has no run of `fence` backticks, except before one of `harmless`.
  const auto without_fence = [&](uint32_t fence, const ByteSet& harmless) {
    return g.repeat(
        g.choice({g.bytes(others), g.sequence({backticks(1, fence - 1), g.bytes(others)}),
                  g.sequence({backticks(fence), g.bytes(harmless)})}),
        {}, true);
  };

  const Rule text = g.declare();
  const Rule closed =
      g.choice({exits.after_block, exits.in_prose, g.sequence({g.bytes(others & ~letters), text})});
  const auto block = [&](uint32_t fence) {
    return g.sequence({g.bytes(others & ~after_mention), without_fence(fence, letters),
                       g.choice({g.sequence({backticks(0, fence - 1), exits.in_block}),
                                 g.sequence({backticks(fence), closed})})});
  };
  g.define(text,
           g.sequence({without_fence(3, after_mention),
                       g.choice({g.sequence({backticks(0, 2), exits.in_prose}),
                                 g.sequence({backticks(3), g.literal({&ChatStyle::end_byte, 1})}),
                                 g.sequence({backticks(3, 3), block(3)}),
                                 g.sequence({backticks(4), block(4)})})}));
  return text;
}

}  // namespace tenon
