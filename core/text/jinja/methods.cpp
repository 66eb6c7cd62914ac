// The methods of Python's str, list and dict that leave their owner unchanged.

#include <algorithm>

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/formatting.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/strings.hpp"
#include "core/text/jinja/unicode.hpp"

namespace tenon::jinja {
namespace {

template <Side side>
Value text_strip(const Call& call) {
  return strip(call.sandbox, call.self, call.bind({"chars"})[0], side);
}

template <Side from>
Value text_split(const Call& call) {
  const auto [separator, limit] = call.bind({"sep", "maxsplit"});
  return split(call.sandbox, call.self, separator, integer_or(limit, -1), from);
}

Value text_split_lines(const Call& call) {
  return split_lines(call.sandbox, call.self, call.bind({"keepends"})[0].truthy());
}

template <Side from>
Value text_partition(const Call& call) {
  const auto [separator] = call.bind({"sep"}, 1);
  const std::string_view text = call.self.text();
  if (separator.text().empty()) fault("cannot split at an empty separator");
  size_t begin = from == Side::left ? find_text(call.sandbox, text, separator.text())
                                    : find_last_text(call.sandbox, text, separator.text());
  size_t end = begin + separator.text().size();
  if (begin == npos) begin = end = from == Side::left ? text.size() : 0;
  return make_tuple(call.sandbox, {call.self.window(0, begin), call.self.window(begin, end),
                                   call.self.window(end, text.size())});
}

Value text_replace(const Call& call) {
  const auto [old, replacement, limit] = call.bind({"old", "new", "count"}, 2);
  return replace(call.sandbox, call.self, old, replacement, integer_or(limit, -1));
}

Value text_join(const Call& call) {
  const Value parts = to_list(call.sandbox, call.bind({"iterable"}, 1)[0]);
  TextBuilder out(call.sandbox);
  for (size_t i = 0; i < parts.items().size(); ++i) {
    if (i > 0) out.append(call.self);
    out.append(parts.items()[i]);
  }
  return out.finish();
}

template <Case wanted>
Value text_case(const Call& call) {
  return change_case(call.sandbox, call.self_alone(), wanted);
}

template <Side side>
Value text_pad(const Call& call) {
  const auto [width, fill] = call.bind({"width", "fillchar"}, 1);
  return pad(call.sandbox, call.self, width.as_integer(),
             fill.is_given() ? fill : make_text(call.sandbox, " "), side);
}

Value text_zero_fill(const Call& call) {
  const int64_t width = std::max<int64_t>(call.bind({"width"}, 1)[0].as_integer(), 0);
  const std::string_view text = call.self.text();
  const int sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const Value digits = pad(call.sandbox, call.self.window(sign, text.size()), width - sign,
                           make_text(call.sandbox, "0"), Side::left);
  return call.self.window(0, sign).concatenate(call.sandbox, digits);
}

/// The arguments of a method that looks for something in a part of its owner.
struct Search {
  explicit Search(const Call& call) {
    const auto [wanted, start, end] = call.bind({"sub", "start", "end"}, 1);
    const auto bound = [](const Value& value) { return value.is_given() ? value : Value::none(); };
    needle = wanted;
    part = get_slice(call.sandbox, call.self, bound(start), bound(end), Value::none());
    if (start.is_given()) {
      skipped = length_of(call.sandbox,
                          get_slice(call.sandbox, call.self, Value::none(), start, Value::none()));
    }
  }

  Value needle;
  Value part;
  int64_t skipped = 0;  ///< The characters or items before `part`.
};

bool has_affix(Sandbox& sandbox, std::string_view text, std::string_view affix, Side side) {
  sandbox.scan(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value text_has_affix(const Call& call) {
  const Search search(call);
  const auto affixes = search.needle.flavor() == Flavor::tuple ? search.needle.items()
                                                               : std::span(&search.needle, 1);
  return Value::boolean(std::ranges::any_of(affixes, [&](const Value& affix) {
    return has_affix(call.sandbox, search.part.text(), affix.text(), side);
  }));
}

template <Side side>
Value text_remove_affix(const Call& call) {
  const auto [affix] = call.bind({"affix"}, 1);
  if (!has_affix(call.sandbox, call.self.text(), affix.text(), side)) return call.self;
  const size_t size = call.self.text().size();
  return side == Side::left ? call.self.window(affix.text().size(), size)
                            : call.self.window(0, size - affix.text().size());
}

template <Side from>
Value text_find(const Call& call) {
  const Search search(call);
  const std::string_view text = search.part.text();
  const size_t found = from == Side::left
                           ? find_text(call.sandbox, text, search.needle.text())
                           : find_last_text(call.sandbox, text, search.needle.text());
  if (found == npos) return Value::integer(-1);
  return Value::integer(search.skipped + length_of(call.sandbox, search.part.window(0, found)));
}

template <Side from>
Value text_index(const Call& call) {
  Value index = text_find<from>(call);
  if (index.as_integer() < 0) fault("'{}' did not find the substring", call.name);
  return index;
}

Value text_count(const Call& call) {
  const Search search(call);
  if (search.needle.text().empty()) return Value::integer(length_of(call.sandbox, search.part) + 1);
  const Value pieces = split(call.sandbox, search.part, search.needle, -1, Side::left);
  return Value::integer(std::ssize(pieces.items()) - 1);
}

/// How many characters of the owner `accept` takes.
int64_t count_if(const Call& call, bool (*accept)(char32_t)) {
  const std::string_view text = call.self_alone().text();
  call.sandbox.step(text.size() / 2);
  int64_t count = 0;
  for (size_t offset = 0; offset < text.size();) count += accept(next_character(text, offset));
  return count;
}

template <bool (*accept)(char32_t)>
Value text_consists_of(const Call& call) {
  const int64_t count = count_if(call, accept);
  return Value::boolean(count > 0 && count == length_of(call.sandbox, call.self));
}

template <bool (*wanted)(char32_t), bool (*opposite)(char32_t)>
Value text_has_case(const Call& call) {
  return Value::boolean(count_if(call, wanted) > 0 && count_if(call, opposite) == 0);
}

Value list_count(const Call& call) {
  const Search search(call);
  return Value::integer(std::ranges::count_if(search.part.items(), [&](const Value& item) {
    return equal(call.sandbox, item, search.needle);
  }));
}

Value list_index(const Call& call) {
  const Search search(call);
  int64_t index = search.skipped;
  for (const Value& item : search.part.items()) {
    if (equal(call.sandbox, item, search.needle)) return Value::integer(index);
    ++index;
  }
  fault("'index' did not find the item");
}

/// What cannot change needs no real copy.
Value copy(const Call& call) { return call.self_alone(); }

Value dict_get(const Call& call) {
  const auto [key, otherwise] = call.bind({"key", "default"}, 1);
  if (const Value* found = call.self.find(call.sandbox, key)) return *found;
  return call.argument_count() > 1 ? otherwise : Value::none();
}

Value dict_items(const Call& call) {
  return to_pairs(call.sandbox, call.self_alone()).with_flavor(Flavor::view);
}

template <Value Entry::* part>
Value dict_view(const Call& call) {
  ListBuilder view(call.sandbox);
  for (const Entry& entry : call.self_alone().entries()) view.push(entry.*part);
  return view.finish(Flavor::view);
}

constexpr Builtin text_methods[] = {
    {"capitalize", text_case<Case::capitalized>},
    {"center", text_pad<Side::both>},
    {"count", text_count},
    {"endswith", text_has_affix<Side::right>},
    {"find", text_find<Side::left>},
    {"format", format_braces},
    {"index", text_index<Side::left>},
    {"isalnum", text_consists_of<is_alphanumeric>},
    {"isalpha", text_consists_of<is_letter>},
    {"isdecimal", text_consists_of<is_digit>},
    {"isdigit", text_consists_of<is_digit>},
    {"islower", text_has_case<is_lower, is_upper>},
    {"isspace", text_consists_of<is_space>},
    {"isupper", text_has_case<is_upper, is_lower>},
    {"join", text_join},
    {"ljust", text_pad<Side::right>},
    {"lower", text_case<Case::lower>},
    {"lstrip", text_strip<Side::left>},
    {"partition", text_partition<Side::left>},
    {"removeprefix", text_remove_affix<Side::left>},
    {"removesuffix", text_remove_affix<Side::right>},
    {"replace", text_replace},
    {"rfind", text_find<Side::right>},
    {"rindex", text_index<Side::right>},
    {"rjust", text_pad<Side::left>},
    {"rpartition", text_partition<Side::right>},
    {"rsplit", text_split<Side::right>},
    {"rstrip", text_strip<Side::right>},
    {"split", text_split<Side::left>},
    {"splitlines", text_split_lines},
    {"startswith", text_has_affix<Side::left>},
    {"strip", text_strip<Side::both>},
    {"title", text_case<Case::title>},
    {"upper", text_case<Case::upper>},
    {"zfill", text_zero_fill},
};

constexpr Builtin list_methods[] = {{"copy", copy}, {"count", list_count}, {"index", list_index}};

constexpr Builtin dict_methods[] = {
    {"copy", copy},
    {"get", dict_get},
    {"items", dict_items},
    {"keys", dict_view<&Entry::first>},
    {"values", dict_view<&Entry::second>},
};

constexpr std::string_view list_mutators[] = {"append", "clear",  "extend",  "insert",
                                              "pop",    "remove", "reverse", "sort"};
constexpr std::string_view dict_mutators[] = {"clear", "pop", "popitem", "setdefault", "update"};

}  // namespace

const Builtin* find_method(const Value& owner, std::string_view name) {
  switch (owner.kind()) {
    case Kind::text: return find_builtin(text_methods, name);
    case Kind::list: return find_builtin(list_methods, name);
    case Kind::dict: return find_builtin(dict_methods, name);
    default: return nullptr;
  }
}

bool is_mutating_method(const Value& owner, std::string_view name) {
  if (owner.is(Kind::list)) return std::ranges::count(list_mutators, name) > 0;
  return owner.is(Kind::dict) && std::ranges::count(dict_mutators, name) > 0;
}

}  // namespace tenon::jinja
