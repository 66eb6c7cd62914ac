// Filters on lists and dicts.

#include <algorithm>

#include "core/support/parse_number.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace tenon::jinja {
namespace {

/// Follows a path such as "function.name" or "parts.0". With no path it returns `item`.
Value follow(Sandbox& sandbox, Value item, const Value& path, const Value& otherwise = {}) {
  if (!path.is_given()) return item;
  if (!path.is(Kind::text)) return get_item(sandbox, item, path);
  const std::string_view text = path.text();
  sandbox.scan(text.size());
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find('.', begin), text.size());
    const auto index = parse_number<uint32_t>(text.substr(begin, end - begin));
    item = get_item(sandbox, item, index ? Value::integer(*index) : path.window(begin, end));
    if (item.is(Kind::undefined) && otherwise.is_given()) item = otherwise;
    begin = end + 1;
  }
  return item;
}

/// What each item of `list` is compared by.
Value comparison_keys(Sandbox& sandbox, const Value& list, const Value& path,
                      const Value& case_sensitive) {
  ListBuilder keys(sandbox);
  for (const Value& item : list.items()) {
    const Value key = follow(sandbox, item, path);
    const bool folds = key.is(Kind::text) && !case_sensitive.truthy();
    keys.push(folds ? change_case(sandbox, key, Case::lower) : key);
  }
  return keys.finish();
}

Value sort_by(Sandbox& sandbox, const Value& list, const Value& keys, bool descending) {
  ListBuilder sorted(sandbox);
  for (const size_t position : sorted_positions(sandbox, keys.items(), descending)) {
    sorted.push(list.items()[position]);
  }
  return sorted.finish();
}

Value subject_list(const Call& call) { return to_list(call.sandbox, call.self); }

Value list(const Call& call) { return to_list(call.sandbox, call.self_alone()); }

Value length(const Call& call) {
  return Value::integer(length_of(call.sandbox, call.self_alone()));
}

template <int index>
Value element(const Call& call) {
  const Value sequence = call.self_alone().is(Kind::text) ? call.self : list(call);
  return get_item(call.sandbox, sequence, Value::integer(index));
}

Value reverse(const Call& call) {
  const bool text = call.self_alone().is(Kind::text);
  return get_slice(call.sandbox, text ? call.self : list(call), Value::none(), Value::none(),
                   Value::integer(-1))
      .with_flavor(text ? Flavor::ordinary : Flavor::generator);
}

Value items(const Call& call) {
  const Value pairs =
      call.self_alone().is(Kind::undefined) ? list(call) : to_pairs(call.sandbox, call.self);
  return pairs.with_flavor(Flavor::generator);
}

Value join(const Call& call) {
  const auto [given_separator, path] = call.bind({"d", "attribute"});
  const Value separator = to_text(call.sandbox, given_separator);
  const Value parts = subject_list(call);
  TextBuilder out(call.sandbox);
  for (size_t i = 0; i < parts.items().size(); ++i) {
    if (i > 0) out.append(separator);
    out.append(to_text(call.sandbox, follow(call.sandbox, parts.items()[i], path)));
  }
  return out.finish();
}

Value sort(const Call& call) {
  Sandbox& sandbox = call.sandbox;
  const auto [descending, case_sensitive, path] =
      call.bind({"reverse", "case_sensitive", "attribute"});
  const Value paths = path.is(Kind::text)
                          ? split(sandbox, path, make_text(sandbox, ","), -1, Side::left)
                          : make_tuple(sandbox, {path});
  Value sorted = subject_list(call);
  for (size_t i = paths.items().size(); i-- > 0;) {  // Stable sorts, the least significant first.
    const Value keys = comparison_keys(sandbox, sorted, paths.items()[i], case_sensitive);
    sorted = sort_by(sandbox, sorted, keys, descending.truthy());
  }
  return sorted;
}

Value dictsort(const Call& call) {
  const auto [case_sensitive, by, descending] = call.bind({"case_sensitive", "by", "reverse"});
  const std::string_view part = by.is_given() ? by.text() : "key";
  if (part != "key" && part != "value") fault("'dictsort' sorts by 'key' or 'value'");
  const Value pairs = to_pairs(call.sandbox, call.self);
  const Value keys =
      comparison_keys(call.sandbox, pairs, Value::integer(part == "key" ? 0 : 1), case_sensitive);
  return sort_by(call.sandbox, pairs, keys, descending.truthy());
}

Value unique(const Call& call) {
  const auto [case_sensitive, path] = call.bind({"case_sensitive", "attribute"});
  const Value all = subject_list(call);
  const Value keys = comparison_keys(call.sandbox, all, path, case_sensitive);
  const Value seen = make_dict(call.sandbox);
  ListBuilder kept(call.sandbox);
  for (size_t i = 0; i < all.items().size(); ++i) {
    if (seen.find(call.sandbox, keys.items()[i]) != nullptr) continue;
    set_entry(call.sandbox, seen, keys.items()[i], {});
    kept.push(all.items()[i]);
  }
  return kept.finish(Flavor::generator);
}

template <Operator better>
Value extreme(const Call& call) {
  const auto [case_sensitive, path] = call.bind({"case_sensitive", "attribute"});
  const Value all = subject_list(call);
  if (!all.truthy()) return {};
  const Value keys = comparison_keys(call.sandbox, all, path, case_sensitive);
  size_t best = 0;
  for (size_t i = 1; i < all.items().size(); ++i) {
    if (apply(call.sandbox, better, keys.items()[i], keys.items()[best]).truthy()) best = i;
  }
  return all.items()[best];
}

Value sum(const Call& call) {
  const auto [path, start] = call.bind({"attribute", "start"});
  const Value terms = subject_list(call);
  Value total = start.is_given() ? start : Value::integer(0);
  const size_t count = terms.items().size();
  for (size_t i = 0; i < count; ++i) {  // By index, as adding lists may move the terms.
    call.sandbox.step();
    total = apply(call.sandbox, Operator::add, total, follow(call.sandbox, terms.items()[i], path));
  }
  return total;
}

Value batch(const Call& call) {
  const auto [count, fill] = call.bind({"linecount", "fill_with"}, 1);
  if (count.as_integer() < 1) fault("'batch' needs a positive size");
  const size_t size = count.as_integer();
  const Value all = subject_list(call);
  ListBuilder rows(call.sandbox);
  for (size_t begin = 0; begin < all.items().size(); begin += size) {
    ListBuilder row(call.sandbox);
    for (size_t i = begin; i < begin + size && (i < all.items().size() || fill.is_given()); ++i) {
      row.push(i < all.items().size() ? all.items()[i] : fill);
    }
    rows.push(row.finish());
  }
  return rows.finish(Flavor::generator);
}

/// `map`, `select` and their kin take anything false, none included, as empty.
Value lenient_list(const Call& call) {
  return to_list(call.sandbox, call.self.truthy() ? call.self : Value());
}

/// Runs on `item` the filter or test that the argument at `position` names, with the arguments
/// after that one.
Value delegate(const Call& call, size_t position, const Builtin* builtin, const Value& item) {
  call.sandbox.step(1 + call.argument_count());
  const auto rest = std::span(call.positional).subspan(position + 1);
  return builtin->run(
      {call.sandbox, builtin->name, item, {rest.begin(), rest.end()}, call.keywords});
}

Value map(const Call& call) {
  const Value all = lenient_list(call);
  const size_t count = all.items().size();
  ListBuilder results(call.sandbox);
  if (call.positional.empty()) {
    const auto [path, otherwise] = call.bind({"attribute", "default"}, 1);
    for (const Value& item : all.items()) results.push(follow(call.sandbox, item, path, otherwise));
    return results.finish(Flavor::generator);
  }
  const Builtin* filter = find_filter(call.positional[0].text());
  if (filter == nullptr) fault("unknown filter '{}'", call.positional[0].text());
  // Each nested `map` uses up an argument, so this bounds the recursion.
  if (std::ssize(call.positional) > max_syntax_depth) fault("too many arguments for 'map'");
  for (size_t i = 0; i < count; ++i) results.push(delegate(call, 0, filter, all.items()[i]));
  return results.finish(Flavor::generator);
}

template <bool wanted, bool by_attribute>
Value select(const Call& call) {
  constexpr size_t position = by_attribute ? 1 : 0;
  if (by_attribute && call.positional.empty()) fault("'{}' needs an attribute", call.name);
  const Builtin* test = nullptr;
  if (call.positional.size() > position) {
    test = find_test(call.positional[position].text());
    if (test == nullptr) fault("unknown test '{}'", call.positional[position].text());
  }
  const Value all = lenient_list(call);
  ListBuilder kept(call.sandbox);
  for (const Value& item : all.items()) {
    call.sandbox.step();
    const Value subject = by_attribute ? follow(call.sandbox, item, call.positional[0]) : item;
    const Value verdict = test != nullptr ? delegate(call, position, test, subject) : subject;
    if (verdict.truthy() == wanted) kept.push(item);
  }
  return kept.finish(Flavor::generator);
}

constexpr Builtin sequence_filter_table[] = {
    {"batch", batch},
    {"count", length},
    {"dictsort", dictsort},
    {"first", element<0>},
    {"items", items},
    {"join", join},
    {"last", element<-1>},
    {"length", length},
    {"list", list},
    {"map", map},
    {"max", extreme<Operator::greater>},
    {"min", extreme<Operator::less>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(sequence_filter_table, name);
}

}  // namespace tenon::jinja
