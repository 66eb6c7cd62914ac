#pragma once

#include <array>
#include <functional>
#include <optional>

#include "core/text/grammar/json_document.hpp"
#include "core/text/grammar/schema_terms.hpp"
#include "core/text/grammar/string_rules.hpp"

namespace tenon::grammar {

/// How much of what a schema allows can be written.
enum class Coverage : uint8_t {
  in_order,   ///< The usual values, with properties in the schema's order.
  any_order,  ///< The same, with properties in any order.
  complete,  ///< As unusual texts, also undeclared keys and types that the schema does not mention.
};

/// How values are written. This base class is JSON; a tool-call syntax overrides what it spells
/// otherwise.
class Notation {
 public:
  /// Compiles the value of one property, as far as it has these types.
  using ValueRules = std::function<Rule(Types, Notation&)>;

  /// `also` counts as a character in an open-ended string.
  explicit Notation(Grammar& grammar, Coverage coverage = Coverage::in_order,
                    Rule also = Grammar::never);
  Notation(const Notation&) = delete;
  Notation& operator=(const Notation&) = delete;
  virtual ~Notation() = default;

  Coverage coverage() const { return coverage_; }

  /// Enough white space to indent, but not to go on for ever.
  Rule space() const { return space_; }

  Rule number(const NumberRange& range);
  virtual Rule string(const StringSet& strings);
  virtual Rule keyword(const OrderedJson& null_or_boolean);

  virtual Notation& keys() { return *this; }
  virtual Rule entry(Rule key, const ValueRules& value);
  virtual Rule separator() { return comma_; }
  virtual Rule object(Rule entries) { return enclosed("{}", entries); }
  Rule array(Rule items) { return enclosed("[]", items); }

 protected:
  Grammar& grammar() const { return g_; }

 private:
  Rule enclosed(std::string_view brackets, Rule inside);

  Grammar& g_;
  Coverage coverage_;
  Rule also_;
  JsonStringRules strings_;
  Rule space_;
  Rule quote_;
  Rule comma_;
  Rule colon_;
  std::array<std::optional<Rule>, 2> any_numbers_;  ///< Without fractions, and with them.
};

}  // namespace tenon::grammar
