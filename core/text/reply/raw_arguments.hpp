// Parts of the syntaxes in which a call's keys and strings are raw text, with no escapes.
#pragma once

#include <cstdint>

#include "core/text/reply/reply_builder.hpp"

namespace tenon {

/// In Tier::call_end, it outweighs the places where any calls end.
inline constexpr int64_t more_than_any_ends = int64_t{1} << 48;

/// So that a string which the template writes in just this way wins.
inline constexpr int64_t cost_of_other_spelling = 2;

/// Of a call that has just ended. It favours more calls, and later ends.
grammar::Cost cost_of_call_end(const grammar::Reading& reading);

/// Of a number, an array or an object that has just ended, where a string might stand too.
grammar::Cost cost_of_spelling(const grammar::Reading& reading, bool is_python);

/// A parameter's name. Only as a last resort does an undeclared one hold any of `unusual`, and it
/// never holds any of `impossible`.
class RawKeys final : public grammar::Notation {
 public:
  RawKeys(ReplyBuilder& reply, std::u32string_view unusual, std::u32string_view impossible = U"");

  grammar::Rule string(const grammar::StringSet& strings) override;

 private:
  ReplyBuilder& r_;
  grammar::StringRules usual_;
  grammar::StringRules possible_;
};

}  // namespace tenon
