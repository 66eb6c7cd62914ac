#pragma once

#include <set>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "core/text/grammar/matcher.hpp"
#include "core/text/grammar/schema.hpp"
#include "tests/support/testing.hpp"

namespace tenon::grammar {

struct Compiled {
  explicit Compiled(std::string_view text, bool is_strict = true,
                    Coverage coverage = Coverage::in_order) {
    const OrderedJson schema = parse_ordered_json(text, "the schema");
    Notation json(grammar, coverage);
    root = SchemaCompiler(grammar, schema, {"the schema", is_strict, &unenforced}).whole(json);
    grammar.finish();
  }

  bool matches(std::string_view text, Audience audience = audience::steering) const {
    Matcher matcher(grammar, root, audience);
    for (const char byte : text)
      matcher.move_to(matcher.next(matcher.start(), static_cast<uint8_t>(byte)));
    return matcher.is_complete(matcher.start());
  }

  Grammar grammar;
  std::set<std::string> unenforced;
  Rule root = Grammar::never;
};

}  // namespace tenon::grammar
