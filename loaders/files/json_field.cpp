#include "loaders/files/json_field.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "loaders/files/file.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {
namespace {

using Json = nlohmann::json;

/// Searching for a value when it is at fault is cheaper than tracking the place of every one.
std::optional<std::string> place_of(const Json* wanted, const Json& within) {
  if (&within == wanted) return "";
  if (!within.is_structured()) return std::nullopt;
  for (const auto& item : within.items()) {
    if (const auto rest = place_of(wanted, item.value())) {
      return (within.is_array() ? "[" + item.key() + "]" : "." + item.key()) + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

JsonDocument::JsonDocument(const std::filesystem::path& path)
    : root_(std::make_shared<const Json>(is_present(path) ? read_json_file(path) : Json::object())),
      name_(path.string()) {}

JsonDocument::JsonDocument(Json root, std::string name)
    : root_(std::make_shared<const Json>(std::move(root))), name_(std::move(name)) {}

JsonField::operator bool() const { return !missing_ && !value_->is_null(); }
bool JsonField::is_array() const { return !missing_ && value_->is_array(); }
bool JsonField::is_object() const { return !missing_ && value_->is_object(); }
bool JsonField::is_string() const { return !missing_ && value_->is_string(); }

bool JsonField::is_off() const {
  return !*this || *value_ == false || (value_->is_structured() && value_->empty());
}

JsonField JsonField::operator[](std::string_view key) const {
  if (!*this) return *this;
  if (!is_object()) reject("an object");
  const auto member = value_->find(key);
  if (member == value_->end()) return {document_, value_, true, key};
  return {document_, &*member};
}

JsonField JsonField::operator[](size_t index) const {
  if (index >= size()) reject(ErrorKind::invalid_file, "has too few elements");
  return {document_, &(*value_)[index]};
}

size_t JsonField::size() const {
  if (!*this) return 0;
  if (!is_array()) reject("a list");
  return value_->size();
}

std::vector<uint64_t> JsonField::counts() const {
  if (!is_array()) reject("a list");
  std::vector<uint64_t> all;
  for_each_element([&](JsonField count) { all.push_back(count.integer(0, INT64_MAX)); });
  return all;
}

void JsonField::for_each_element(const std::function<void(JsonField)>& visit) const {
  for (size_t index = 0; index < size(); ++index) visit((*this)[index]);
}

void JsonField::for_each_member(
    const std::function<void(std::string_view, JsonField)>& visit) const {
  if (!*this) return;
  if (!is_object()) reject("an object");
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    visit(key, {document_, &value});
  }
}

std::optional<bool> JsonField::as_boolean() const {
  return !missing_ && value_->is_boolean() ? std::optional(value_->get<bool>()) : std::nullopt;
}

std::optional<int64_t> JsonField::as_integer() const {
  if (missing_ || !value_->is_number_integer()) return std::nullopt;
  if (value_->is_number_unsigned() && !std::in_range<int64_t>(value_->get<uint64_t>()))
    return std::nullopt;
  return value_->get<int64_t>();
}

std::optional<double> JsonField::as_number() const {
  return !missing_ && value_->is_number() ? std::optional(value_->get<double>()) : std::nullopt;
}

std::string_view JsonField::string_value() const { return value_->get_ref<const std::string&>(); }

std::string JsonField::describe(std::string_view problem) const {
  std::string place = place_of(value_, document_->json()).value_or("");
  if (missing_) place.append(".").append(missing_key_);
  if (place.starts_with('.')) place.erase(0, 1);
  // A key may be a stranger's, and the message goes to a terminal.
  std::ranges::replace_if(place, [](unsigned char c) { return c < ' '; }, '?');
  return fmt::format("{}: {}{} {}", document_->name(), document_->prefix(), place, problem);
}

std::string JsonField::describe_value() const {
  if (missing_) return describe("is missing");
  const std::string value = value_->is_number_float()  // JSON has no spelling for NaN.
                                ? fmt::format("{:#g}", value_->get<double>())
                                : value_->dump(-1, ' ', true, Json::error_handler_t::replace);
  constexpr size_t max_length = 100;
  return describe("is " + value.substr(0, max_length) + (value.size() > max_length ? "..." : ""));
}

void JsonField::reject(ErrorKind kind, std::string_view problem) const {
  fail(kind, "{}", describe(problem));
}

void JsonField::reject(std::string_view expected) const {
  fail(ErrorKind::invalid_file, "{}, but must be {}", describe_value(), expected);
}

}  // namespace tenon
