#include "host/server/base/json.hpp"

#include <algorithm>
#include <cctype>

#include <nlohmann/json.hpp>

#include "core/support/json_outline.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/base/json_source.hpp"
#include "host/server/base/near_miss.hpp"

namespace tenon::server {
namespace {

using Json = nlohmann::json;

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

Json parse(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) reject_body("is not valid JSON: it ends early");
    reject_body(fmt::format("is not valid JSON, at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    reject_body("holds a number that is too large");
  }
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
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Field::operator bool() const { return value_ != nullptr && !value_->is_null(); }

bool Field::is_string() const { return *this && value_->is_string(); }
bool Field::is_number() const { return *this && value_->is_number(); }
bool Field::is_array() const { return *this && value_->is_array(); }
bool Field::is_object() const { return *this && value_->is_object(); }
bool Field::equals(std::string_view json) const { return *this && *value_ == Json::parse(json); }

const std::string& Field::string() const {
  if (!is_string()) reject("a string");
  return value_->get_ref<const std::string&>();
}

bool Field::flag() const {
  if (*this && !value_->is_boolean()) reject("true or false");
  return *this && value_->get<bool>();
}

int64_t Field::integer(int64_t low, int64_t high) const {
  const bool fits = *this && value_->is_number_integer() &&
                    !(value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX);
  if (!fits || value_->get<int64_t>() < low || value_->get<int64_t>() > high) {
    reject(high == INT64_MAX ? fmt::format("an integer of {} or more", low)
                             : fmt::format("an integer from {} to {}", low, high));
  }
  return value_->get<int64_t>();
}

uint64_t Field::bits() const {
  if (!*this || !value_->is_number_integer()) reject("an integer of 64 bits");
  return value_->get<uint64_t>();
}

float Field::number(double low, double high) const {
  if (!is_number() || value_->get<double>() < low || value_->get<double>() > high) {
    reject(fmt::format("a number from {} to {}", low, high));
  }
  return value_->get<float>();
}

size_t Field::size() const {
  if (!is_array()) reject("an array");
  return value_->size();
}

Field Field::item(size_t index) const {
  const Json* item = index < size() ? &(*value_)[index] : nullptr;
  return body_->child(*value_, item, fmt::format("{}[{}]", path_, index));
}

std::vector<std::string_view> Field::keys() const {
  if (!*this || !value_->is_object()) reject("an object");
  std::vector<std::string_view> keys;
  for (const auto& entry : value_->get_ref<const Json::object_t&>()) keys.push_back(entry.first);
  return keys;
}

Field Field::member(std::string_view key) const {
  if (!*this || !value_->is_object()) reject("an object");
  const auto found = value_->find(key);
  return body_->child(
      *value_, found != value_->end() ? &*found : nullptr,
      fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.substr(0, max_name_length)));
}

std::vector<std::string> Field::keys_in_order() const {
  const size_t count = keys().size();
  std::vector<std::string> names;
  for_each_child(source(), [&](std::string_view key, std::string_view /*value*/) {
    if (names.size() == count) reject("an object in which no key is repeated");
    names.push_back(parse(key));
  });
  return names;
}

std::string_view Field::source() const {
  if (!*this || !value_->is_structured()) reject("an object or an array");
  return body_->source(*value_);
}

std::string Field::compact() const {
  if (!*this || !value_->is_structured()) return *this ? value_->dump() : "null";
  return compact_json(source(), [](std::string_view text) { return parse(text).dump(); });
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
  if (value_ == nullptr && parent_ != nullptr && parent_->is_object()) {
    const std::string key = path_.substr(path_.rfind('.') + 1);
    for (const auto& [sibling, value] : parent_->get_ref<const Json::object_t&>()) {
      if (!is_near_miss(sibling, key)) continue;
      body_->child(*parent_, &value, path_.substr(0, path_.size() - key.size()) + sibling)
          .reject_as_misspelling(key);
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

JsonBody::JsonBody(std::string_view text) : mended_(without_lone_surrogates(text)) {
  if (!mended_.empty()) text = mended_;
  if (const auto fault = check_json_outline(text)) reject_body(fault->problem);
  root_ = std::make_unique<Json>(parse(text));
  if (!root_->is_object()) reject_body("must be a JSON object");
  sources_[root_.get()] = text;
}

JsonBody::~JsonBody() = default;

Field JsonBody::child(const Json& parent, const Json* value, std::string path) const {
  if (value != nullptr && value->is_structured()) parents_[value] = &parent;
  return {*this, &parent, value, std::move(path)};
}

/// Locates all of a value's siblings with it, so that no text is scanned twice at one depth. Of a
/// repeated key the last counts, as in the tree.
std::string_view JsonBody::source(const Json& value) const {
  if (!sources_.contains(&value)) {
    const Json& parent = *parents_.at(&value);
    size_t index = 0;
    for_each_child(source(parent), [&](std::string_view key, std::string_view text) {
      const Json& sibling = key.empty() ? parent[index++] : parent[parse(key).get<std::string>()];
      if (sibling.is_structured()) sources_[&sibling] = text;
    });
  }
  return sources_.at(&value);
}

}  // namespace tenon::server
