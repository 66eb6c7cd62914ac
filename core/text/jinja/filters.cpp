// Filters on strings, numbers and single values.

#include <cmath>
#include <optional>

#include "core/support/parse_number.hpp"
#include "core/support/utf8.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/formatting.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"
#include "core/text/jinja/unicode.hpp"

namespace tenon::jinja {
namespace {

Value subject_text(const Call& call) { return to_text(call.sandbox, call.self); }

Value string(const Call& call) { return to_text(call.sandbox, call.self_alone()); }

Value safe(const Call& call) { return string(call).with_flavor(Flavor::markup); }

Value escape(const Call& call) { return escape_html(call.sandbox, string(call)); }

template <Case wanted>
Value recase(const Call& call) {
  return change_case(call.sandbox, string(call), wanted);
}

Value trim(const Call& call) {
  return strip(call.sandbox, subject_text(call), call.bind({"chars"})[0], Side::both);
}

Value center(const Call& call) {
  return pad(call.sandbox, subject_text(call), integer_or(call.bind({"width"})[0], 80),
             make_text(call.sandbox, " "), Side::both);
}

Value replace_text(const Call& call) {
  const auto [old, replacement, limit] = call.bind({"old", "new", "count"}, 2);
  return replace(call.sandbox, subject_text(call), to_text(call.sandbox, old),
                 to_text(call.sandbox, replacement), integer_or(limit, -1));
}

Value format(const Call& call) {
  Sandbox& sandbox = call.sandbox;
  if (call.keywords.empty()) {
    ListBuilder arguments(sandbox);
    for (const Value& argument : call.positional) arguments.push(argument);
    return format_percent(sandbox, subject_text(call), arguments.finish(Flavor::tuple));
  }
  if (!call.positional.empty()) fault("'format' takes positional or keyword arguments, not both");
  return format_percent(sandbox, subject_text(call), find_function("dict")->run(call));
}

/// An indentation that is given as a string or as a number of spaces.
Value indentation(Sandbox& sandbox, const Value& width) {
  if (width.is(Kind::text)) return width;
  TextBuilder spaces(sandbox);
  spaces.repeat(" ", width.as_integer());
  return spaces.finish();
}

Value indent(const Call& call) {
  Sandbox& sandbox = call.sandbox;
  const auto [width, first, blank] = call.bind({"width", "first", "blank"});
  if (!call.self.is(Kind::text)) call.self.reject("a string");
  const Value prefix = indentation(sandbox, width.is_given() ? width : Value::integer(4));
  const Value lines =
      split_lines(sandbox, call.self.concatenate(sandbox, make_text(sandbox, "\n")), false);
  TextBuilder out(sandbox);
  for (size_t i = 0; i < lines.items().size(); ++i) {
    const Value& line = lines.items()[i];
    if (i > 0) out.append("\n");
    if (i == 0 ? first.truthy() : blank.truthy() || line.truthy()) out.append(prefix);
    out.append(line);
  }
  return out.finish();
}

Value truncate(const Call& call) {
  Sandbox& sandbox = call.sandbox;
  const auto [length, cut_words, end, leeway] = call.bind({"length", "killwords", "end", "leeway"});
  const int64_t limit = integer_or(length, 255);
  const Value ellipsis = end.is_given() ? end : make_text(sandbox, "...");
  const auto ellipsis_length = static_cast<int64_t>(utf8::count_characters(ellipsis.text()));
  if (limit < ellipsis_length) fault("'truncate' needs a length of {} or more", ellipsis_length);
  if (length_of(sandbox, call.self) - limit <= integer_or(leeway, 5)) return call.self;
  Value kept = get_slice(sandbox, subject_text(call), Value::none(),
                         Value::integer(limit - ellipsis_length), Value::none());
  const size_t space = find_last_text(sandbox, kept.text(), " ");
  if (!cut_words.truthy() && space != std::string_view::npos) kept = kept.window(0, space);
  return kept.concatenate(sandbox, ellipsis);
}

Value word_count(const Call& call) {
  const Value text = string(call);
  call.sandbox.step(text.text().size() / 2);
  int64_t words = 0;
  bool in_word = false;
  for (size_t offset = 0; offset < text.text().size();) {
    const char32_t character = next_character(text.text(), offset);
    const bool was_in_word = std::exchange(in_word, character == '_' || is_alphanumeric(character));
    if (in_word && !was_in_word) ++words;
  }
  return Value::integer(words);
}

/// The filter of transformers, which unlike Jinja's keeps the order of keys and escapes no HTML.
Value tojson(const Call& call) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      call.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (width.is_given()) style.indent = indentation(call.sandbox, width);
  if (separators.is_given()) {
    const Value pair = to_list(call.sandbox, separators);
    if (pair.items().size() != 2) fault("'tojson' needs two separators");
    style.item_separator = pair.items()[0];
    style.key_separator = pair.items()[1];
  }
  return to_json(call.sandbox, call.self, style);
}

Value or_default(const Call& call) {
  const auto [otherwise, if_false] = call.bind({"default_value", "boolean"});
  if (if_false.truthy() ? call.self.truthy() : !call.self.is(Kind::undefined)) return call.self;
  return call.argument_count() == 0 ? make_text(call.sandbox, "") : otherwise;
}

/// The number that the whole of a string spells, spaces aside.
template <class Number, class... Base>
std::optional<Number> spelled_number(Sandbox& sandbox, const Value& text, Base... base) {
  const Value stripped = strip(sandbox, text, {}, Side::both);
  std::string_view digits = stripped.text();
  sandbox.scan(digits.size());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  return parse_number<Number>(digits, base...);
}

std::optional<double> subject_real(const Call& call) {
  if (call.self.is(Kind::text)) return spelled_number<double>(call.sandbox, call.self);
  if (call.self.is_number() || call.self.is(Kind::undefined)) return call.self.as_real();
  return std::nullopt;
}

Value to_float(const Call& call) {
  const auto [otherwise] = call.bind({"default"});
  if (const auto number = subject_real(call)) return Value::real(*number);
  return otherwise.is(Kind::undefined) ? Value::real(0) : otherwise;
}

Value to_int(const Call& call) {
  const auto [otherwise, given_base] = call.bind({"default", "base"});
  if (call.self.is_number()) return truncate_to_integer(call.self);
  if (call.self.is(Kind::text)) {
    const int64_t base = integer_or(given_base, 10);
    if (base < 2 || base > 36) fault("'int' needs a base from 2 to 36");
    const auto number = spelled_number<int64_t>(call.sandbox, call.self, static_cast<int>(base));
    if (number) return Value::integer(*number);
  }
  const auto number = subject_real(call);
  if (number && std::isfinite(*number)) return truncate_to_integer(Value::real(*number));
  return otherwise.is(Kind::undefined) ? Value::integer(0) : otherwise;
}

Value absolute(const Call& call) {
  if (!call.self_alone().is_integral()) return Value::real(std::abs(call.self.as_real()));
  return call.self.as_integer() < 0 ? negate(call.self) : truncate_to_integer(call.self);
}

Value round_number(const Call& call) {
  const auto [precision, method] = call.bind({"precision", "method"});
  const int64_t digits = integer_or(precision, 0);
  if (digits < -300 || digits > 300) fault("'round' needs a precision from -300 to 300");
  const std::string_view how = method.is_given() ? method.text() : "common";
  const double number = call.self.as_real();
  const double scale = std::pow(10.0, static_cast<double>(std::abs(digits)));
  const double scaled = digits < 0 ? number / scale : number * scale;
  const auto unscale = [&](double x) { return Value::real(digits < 0 ? x * scale : x / scale); };
  if (how == "ceil") return unscale(std::ceil(scaled));
  if (how == "floor") return unscale(std::floor(scaled));
  if (how != "common") fault("'round' has no method '{}'", how);
  if (digits < 0) {
    const Value rounded = unscale(std::nearbyint(scaled));
    return call.self.is_integral() ? truncate_to_integer(rounded) : rounded;
  }
  if (call.self.is_integral()) return truncate_to_integer(call.self);
  // Printing rounds the exact value, as Python does. Scaling would round twice.
  const Value printed = make_text(call.sandbox, fmt::format("{:.{}f}", number, digits));
  return Value::real(spelled_number<double>(call.sandbox, printed).value_or(number));
}

constexpr Builtin filters[] = {
    {"abs", absolute},
    {"capitalize", recase<Case::capitalized>},
    {"center", center},
    {"d", or_default},
    {"default", or_default},
    {"e", escape},
    {"escape", escape},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_int},
    {"lower", recase<Case::lower>},
    {"replace", replace_text},
    {"round", round_number},
    {"safe", safe},
    {"string", string},
    {"title", recase<Case::spaced_title>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", recase<Case::upper>},
    {"wordcount", word_count},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(filters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace tenon::jinja
