#include "core/text/jinja/strings.hpp"

#include <algorithm>
#include <cstring>

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/unicode.hpp"

namespace tenon::jinja {
namespace {

/// How many bytes on one side of `text` are characters that `accept` takes.
template <class Predicate>
size_t run_length(Sandbox& sandbox, std::string_view text, Side side, Predicate accept) {
  size_t length = 0;
  size_t offset = side == Side::left ? 0 : text.size();
  while (length < text.size()) {
    const size_t start = offset;
    const char32_t character =
        side == Side::left ? next_character(text, offset) : previous_character(text, offset);
    if (!accept(character)) break;
    length += std::max(start, offset) - std::min(start, offset);
  }
  sandbox.step(length / 2);
  return length;
}

Value without(const Value& text, size_t bytes, Side side) {
  const size_t size = text.text().size();
  return side == Side::left ? text.window(bytes, size) : text.window(0, size - bytes);
}

/// The bytes before the first separator that is met from one side, or npos.
size_t first_piece(Sandbox& sandbox, std::string_view text, const Value& separator, Side from) {
  if (!separator.is_given()) {
    const size_t size = run_length(sandbox, text, from, [](char32_t c) { return !is_space(c); });
    return size == text.size() ? npos : size;
  }
  if (from == Side::left) return find_text(sandbox, text, separator.text());
  const size_t found = find_last_text(sandbox, text, separator.text());
  return found == npos ? npos : text.size() - found - separator.text().size();
}

bool is_cased(char32_t character) { return is_lower(character) || is_upper(character); }

bool wants_upper(Case wanted, bool first, char32_t previous) {
  switch (wanted) {
    case Case::upper: return true;
    case Case::capitalized: return first;
    case Case::title: return !is_cased(previous);
    case Case::spaced_title:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != npos;
    default: return false;
  }
}

std::string_view html_entity(char byte) {
  switch (byte) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '\'': return "&#39;";
    case '"': return "&#34;";
    default: return {};
  }
}

}  // namespace

size_t find_text(Sandbox& sandbox, std::string_view text, std::string_view needle, size_t from) {
  if (from + needle.size() > text.size()) return npos;
  if (needle.empty()) return from;
  const void* match = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  const size_t found = match == nullptr ? npos : static_cast<const char*>(match) - text.data();
  sandbox.scan(std::min(found, text.size()) - from + needle.size());
  return found;
}

size_t find_last_text(Sandbox& sandbox, std::string_view text, std::string_view needle) {
  for (size_t end = text.size() + 1; end-- > needle.size();) {
    sandbox.scan(needle.size());
    if (text.substr(0, end).ends_with(needle)) return end - needle.size();
  }
  return npos;
}

Value strip(Sandbox& sandbox, const Value& text, const Value& characters, Side side) {
  const auto strippable = [&](char32_t character) {
    if (!characters.is_given()) return is_space(character);
    return find_text(sandbox, characters.text(), to_utf8(character)) != npos;
  };
  Value rest = text;
  for (const Side end : {Side::left, Side::right}) {
    if (side != end && side != Side::both) continue;
    rest = without(rest, run_length(sandbox, rest.text(), end, strippable), end);
  }
  return rest;
}

Value split(Sandbox& sandbox, const Value& text, const Value& separator, int64_t limit, Side from) {
  const bool at_spaces = !separator.is_given();
  if (!at_spaces && separator.text().empty()) fault("cannot split at an empty separator");
  const Side other_side = from == Side::left ? Side::right : Side::left;
  ListBuilder pieces(sandbox);
  Value rest = at_spaces ? strip(sandbox, text, {}, from) : text;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t size = first_piece(sandbox, rest.text(), separator, from);
    if (size == npos) break;
    pieces.push(without(rest, rest.text().size() - size, other_side));
    rest = at_spaces ? strip(sandbox, without(rest, size, from), {}, from)
                     : without(rest, size + separator.text().size(), from);
  }
  if (!at_spaces || rest.truthy()) pieces.push(rest);
  if (from == Side::left) return pieces.finish();
  return get_slice(sandbox, pieces.finish(), Value::none(), Value::none(), Value::integer(-1));
}

Value split_lines(Sandbox& sandbox, const Value& text, bool keep_ends) {
  const std::string_view bytes = text.text();
  sandbox.step(bytes.size() / 4);
  ListBuilder lines(sandbox);
  size_t begin = 0;
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t end = offset;
    if (!is_line_break(next_character(bytes, offset))) continue;
    if (bytes.substr(end).starts_with("\r\n")) ++offset;
    lines.push(text.window(begin, keep_ends ? offset : end));
    begin = offset;
  }
  if (begin < bytes.size()) lines.push(text.window(begin, bytes.size()));
  return lines.finish();
}

Value replace(Sandbox& sandbox, const Value& text, const Value& old, const Value& replacement,
              int64_t limit) {
  const std::string_view bytes = text.text();
  TextBuilder result(sandbox);
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t found = find_text(sandbox, bytes, old.text(), from);
    if (found == npos) break;
    result.append(text, copied, found);
    result.append(replacement);
    from = copied = found + old.text().size();
    if (old.text().empty()) {  // It matches between every two characters.
      if (from == bytes.size()) break;
      next_character(bytes, from);
    }
  }
  result.append(text, copied, bytes.size());
  return result.finish();
}

Value change_case(Sandbox& sandbox, const Value& text, Case wanted) {
  const std::string_view bytes = text.text();
  TextBuilder result(sandbox);
  char32_t previous = ' ';
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t begin = offset;
    const char32_t character = next_character(bytes, offset);
    const Origin origin = text.origin_at(begin);
    size_t ahead = offset;
    if (wants_upper(wanted, begin == 0, previous)) {
      result.append(to_upper(character), origin);
    } else if (character == U'Σ' && is_cased(previous) &&
               (ahead == bytes.size() || !is_cased(next_character(bytes, ahead)))) {
      result.append("ς", origin);
    } else {
      result.append(to_lower(character), origin);
    }
    previous = character;
  }
  return result.finish().with_flavor(text.flavor());
}

Value pad(Sandbox& sandbox, const Value& text, int64_t width, const Value& fill, Side side) {
  if (length_of(sandbox, fill) != 1) fault("the fill must be one character");
  const int64_t length = length_of(sandbox, text);
  if (width <= length) return text;
  const int64_t missing = width - length;
  int64_t before = side == Side::left ? missing : 0;
  if (side == Side::both) before = missing / 2 + (missing % 2) * (width % 2);
  TextBuilder result(sandbox);
  for (int64_t i = 0; i < before; ++i) result.append(fill);
  result.append(text);
  for (int64_t i = before; i < missing; ++i) result.append(fill);
  return result.finish();
}

Value escape_html(Sandbox& sandbox, const Value& text) {
  if (text.flavor() == Flavor::markup) return text;
  const std::string_view bytes = text.text();
  TextBuilder result(sandbox);
  size_t copied = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const std::string_view entity = html_entity(bytes[i]);
    if (entity.empty()) continue;
    result.append(text, copied, i);
    result.append(entity, text.origin_at(i));
    copied = i + 1;
  }
  result.append(text, copied, bytes.size());
  return result.finish().with_flavor(Flavor::markup);
}

}  // namespace tenon::jinja
