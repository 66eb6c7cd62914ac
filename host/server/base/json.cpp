#include "host/server/base/json.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/support/json_outline.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/base/json_source.hpp"
#include "host/server/base/near_miss.hpp"

namespace tenon::server {
namespace {

using UnorderedJson = nlohmann::json;

constexpr size_t max_name_length = 100;
constexpr size_t max_ignored_names = 1024;

[[noreturn]] void reject_body(std::string_view problem) {
  throw ApiError(400, "invalid_json", fmt::format("the body {}", problem));
}

/// The text with U+FFFD for each half of a surrogate pair that stands alone, or empty if it has
/// none. JavaScript writes those when it cuts a string.
std::string without_lone_surrogates(std::string_view text) {
  constexpr size_t length = 6;
  const auto is_half = [&](size_t at, std::string_view digits) {
    return at + length <= text.size() && text.substr(at, 2) == "\\u" &&
           (text[at + 2] | ' ') == 'd' && digits.find(text[at + 3]) != std::string_view::npos;
  };
  std::string mended;
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    if (is_half(at, "89abAB") && is_half(at + length, "cdefCDEF")) {
      at += length;
    } else if (is_half(at, "89abcdefABCDEF") &&
               std::ranges::all_of(text.substr(at + 4, 2),
                                   [](unsigned char c) { return std::isxdigit(c) != 0; })) {
      if (mended.empty()) mended = text;
      mended.replace(at, length, "\\ufffd");
    }
  }
  return mended;
}

void validate(std::string_view text) {
  check_body_outline(text);
  if (UnorderedJson::accept(text)) return;
  try {
    // Parsed again for the cause, with a filter that keeps nothing.
    UnorderedJson::parse(text, [](int, UnorderedJson::parse_event_t, const UnorderedJson&) {
      return false;
    }).clear();
  } catch (const UnorderedJson::parse_error& error) {
    if (error.byte > text.size()) reject_body("is not valid JSON: it ends early");
    reject_body(fmt::format("is not valid JSON, at byte {}", error.byte));
  } catch (const UnorderedJson::out_of_range&) {
    reject_body("holds a number that is too large");
  }
  reject_body("is not valid JSON");
}

std::string_view unquoted(std::string_view string) { return string.substr(1, string.size() - 2); }

std::string decode(std::string_view string) {
  if (!contains(string, "\\")) return std::string(unquoted(string));
  return std::move(UnorderedJson::parse(string).get_ref<std::string&>());
}

/// Nothing if it is no integer, or does not fit. As in JSON Schema, 2.0 and 1e3 are integers, but
/// only while a double holds them exactly.
template <class Integer>
std::optional<Integer> to_integer(std::string_view text) {
  if (const auto value = parse_number<Integer>(text)) return value;
  constexpr double first_inexact = 0x1p53;
  const std::optional<double> real = parse_number<double>(text);
  if (!real || *real != std::trunc(*real) || std::abs(*real) >= first_inexact) return std::nullopt;
  const auto value = static_cast<int64_t>(*real);
  return std::in_range<Integer>(value) ? std::optional<Integer>(value) : std::nullopt;
}

/// Without the indices of arrays. The client chose its keys, so whatever could break a header is
/// percent-encoded.
std::string ignored_name(std::string_view path) {
  std::string name;
  for (const unsigned char c : path) {
    if (std::isdigit(c) != 0 && name.ends_with('[')) continue;
    if (c > ' ' && c <= '~' && c != ',' && c != '%') {
      name += static_cast<char>(c);
    } else {
      name += fmt::format("%{:02X}", c);
    }
  }
  return name;
}

}  // namespace

std::string quote(std::string_view text) {
  return UnorderedJson(text).dump(-1, ' ', false, UnorderedJson::error_handler_t::replace);
}

/// Offsets are into the container's text, which is at most 1 GiB.
struct Field::Index {
  struct Member {
    std::string_view key;
    uint32_t offset;
  };

  std::vector<uint32_t> items;
  std::vector<Member> members;  ///< Sorted by key.
};

const Field::Index& Field::index() const {
  if (index_) return *index_;
  auto index = std::make_shared<Index>();
  for_each_child(value_, [&](std::string_view key, std::string_view value) {
    const auto offset = static_cast<uint32_t>(value.data() - value_.data());
    if (key.empty()) return index->items.push_back(offset);
    key = contains(key, "\\") ? body_->unescaped_keys_.emplace_front(decode(key)) : unquoted(key);
    index->members.push_back({key, offset});
  });
  std::ranges::sort(index->members, [](const Index::Member& a, const Index::Member& b) {
    return std::tie(a.key, b.offset) < std::tie(b.key, a.offset);
  });
  const auto repeats = std::ranges::unique(index->members, {}, &Index::Member::key);
  index->members.erase(repeats.begin(), repeats.end());
  index_ = std::move(index);
  return *index_;
}

Field::operator bool() const { return !value_.empty() && value_ != "null"; }

bool Field::is_string() const { return value_.starts_with('"'); }
bool Field::is_number() const { return *this && contains("-0123456789", value_.substr(0, 1)); }
bool Field::is_array() const { return value_.starts_with('['); }
bool Field::is_object() const { return value_.starts_with('{'); }

bool Field::equals(std::string_view json) const {
  // The counts come first, so that a large value is never made into a tree.
  return *this && count_json_nodes(value_).nodes == count_json_nodes(json).nodes &&
         UnorderedJson::parse(value_) == UnorderedJson::parse(json);
}

std::optional<bool> Field::as_boolean() const {
  return value_ == "true" || value_ == "false" ? std::optional(value_ == "true") : std::nullopt;
}

std::optional<int64_t> Field::as_integer() const { return to_integer<int64_t>(value_); }

std::optional<double> Field::as_number() const {
  return is_number() ? std::optional(UnorderedJson::parse(value_).get<double>()) : std::nullopt;
}

std::string Field::string_value() const { return decode(value_); }

uint64_t Field::bits() const {
  if (const auto value = to_integer<uint64_t>(value_)) return *value;
  if (const auto value = to_integer<int64_t>(value_)) return *value;
  reject("an integer of 64 bits");
}

size_t Field::size() const {
  if (!is_array()) reject("an array");
  return index().items.size();
}

Field Field::item(size_t position) const {
  return {*body_, value_, position < size() ? value_at(value_, index().items[position]) : "",
          fmt::format("{}[{}]", path_, position)};
}

std::vector<std::string_view> Field::keys() const {
  if (!is_object()) reject("an object");
  std::vector<std::string_view> keys;
  keys.reserve(index().members.size());
  for (const Index::Member& member : index().members) keys.push_back(member.key);
  return keys;
}

Field Field::member(std::string_view key) const {
  if (!is_object()) reject("an object");
  const auto found = std::ranges::equal_range(index().members, key, {}, &Index::Member::key);
  return {*body_, value_, found.empty() ? "" : value_at(value_, found.front().offset),
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.substr(0, max_name_length))};
}

std::vector<std::string> Field::keys_in_order() const {
  const size_t count = keys().size();
  std::vector<std::string> names;
  for_each_child(value_, [&](std::string_view key, std::string_view /*value*/) {
    if (names.size() == count) reject("an object in which no key is repeated");
    names.push_back(decode(key));
  });
  return names;
}

std::string_view Field::source() const {
  if (!is_object() && !is_array()) reject("an object or an array");
  return value_;
}

std::string Field::compact() const {
  const auto respell = [](std::string_view scalar) { return UnorderedJson::parse(scalar).dump(); };
  if (is_object() || is_array()) return compact_json(value_, respell);
  return *this ? respell(value_) : "null";
}

bool Field::report_as_ignored(std::string_view kind) const {
  std::string name = ignored_name(path_);
  if (!kind.empty()) name += '.' + ignored_name(kind.substr(0, max_name_length));
  const bool is_new = body_->ignored_.insert(std::move(name)).second;
  if (body_->ignored_.size() > max_ignored_names) {
    server::reject(path_, "the request has over {} different unknown fields", max_ignored_names);
  }
  return is_new;
}

void Field::reject(std::string_view expected) const {
  if (value_.empty() && parent_.starts_with('{')) {
    const size_t dot = path_.rfind('.');
    const std::string key = path_.substr(dot + 1);
    const Field parent(*body_, {}, parent_, dot != std::string::npos ? path_.substr(0, dot) : "");
    for (const std::string_view sibling : parent.keys()) {
      if (is_near_miss(sibling, key)) parent.member(sibling).reject_as_misspelling(key);
    }
  }
  server::reject(path_, "{} {}must be {}", path_, *this ? "" : "is required, and ", expected);
}

void Field::reject_as_unsupported() const {
  throw ApiError(400, "unsupported_parameter", path_ + " is not supported", path_);
}

void Field::reject_as_misspelling(std::string_view known) const {
  throw ApiError(400, "unsupported_parameter",
                 fmt::format("{} is not a known field; did you mean {}?", path_, known), path_);
}

void check_body_outline(std::string_view body) {
  if (const auto fault = check_json_outline(body)) reject_body(fault->problem);
  if (const size_t most = max_nodes(body.size()); count_json_nodes(body).containers > most) {
    reject_body(fmt::format("has over {} objects and arrays, the limit for its size", most));
  }
}

JsonBody::JsonBody(std::string_view text) : mended_(without_lone_surrogates(text)) {
  if (!mended_.empty()) text = mended_;
  validate(text);
  constexpr std::string_view byte_order_mark = "\uFEFF";
  text_ = trim(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  if (!root().is_object()) reject_body("must be a JSON object");
}

}  // namespace tenon::server
