#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/text/grammar/pattern.hpp"

namespace tenon::grammar {

/// The strings that may stand in one place.
struct StringSet {
  enum class Kind : uint8_t { any, one, matching, other };

  /// Whether a string can go on for ever, with any characters.
  bool is_open_ended() const { return kind == Kind::any && length.max == unbounded; }

  Kind kind = Kind::any;
  Counts length;                       ///< Of `any`.
  std::string_view text;               ///< Of `one`.
  const Pattern* pattern = nullptr;    ///< Of `matching`.
  std::span<const std::string> names;  ///< `other` is any string but these.
  CharSet first = CharSet::all();      ///< What an `other` may begin with.
};

/// Spells what is between a string's quotes. This base class has no escapes.
class StringRules {
 public:
  /// Characters outside `literal` cannot be written, unless a subclass escapes them.
  explicit StringRules(Grammar& grammar, CharSet literal = CharSet::all())
      : g_(grammar), literal_(std::move(literal)) {}
  StringRules(const StringRules&) = delete;
  StringRules& operator=(const StringRules&) = delete;
  virtual ~StringRules() = default;

  /// In an open-ended string, `also` counts as a character too.
  Rule contents(const StringSet& strings, Rule also = Grammar::never);

 protected:
  /// The usual escapes of those of `characters` that have one.
  virtual Rule escapes(const CharSet& /*characters*/) { return Grammar::never; }
  virtual Rule any_escape() { return Grammar::never; }
  virtual Rule exactly(std::string_view text);

  Rule character(const CharSet& set);
  Grammar& grammar() const { return g_; }

 private:
  Rule any_character();
  bool takes_plain(const CharSet& set) const;
  Rule spell(const Pattern& pattern);
  Rule other_than(std::span<const std::string> names, const CharSet& first);
  Rule after_prefix(std::span<const std::u32string> names, size_t length, const CharSet& next);
  Rule leaving(const CharSet& others);

  Grammar& g_;
  CharSet literal_;
  std::optional<Rule> any_character_;
  std::map<CharSet, Rule> characters_;
  std::map<CharSet, Rule> leavings_;
};

class JsonStringRules final : public StringRules {
 public:
  explicit JsonStringRules(Grammar& grammar);

 private:
  Rule escapes(const CharSet& characters) override;
  Rule any_escape() override;
  Rule exactly(std::string_view text) override;
};

}  // namespace tenon::grammar
