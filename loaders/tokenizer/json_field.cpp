#include "loaders/tokenizer/json_field.hpp"

#include <limits>

#include <nlohmann/json.hpp>

#include "loaders/files/file.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {
namespace {

using nlohmann::json;

/// Searching for a value when it is at fault is cheaper than tracking the place of every one.
std::optional<std::string> place_of(const json* wanted, const json& within) {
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
    : name_(path.string()),
      root_(std::make_unique<json>(is_present(path) ? read_json_file(path) : json::object())) {}

JsonDocument::~JsonDocument() = default;

JsonField::operator bool() const { return !missing_ && !value_->is_null(); }
bool JsonField::is_array() const { return !missing_ && value_->is_array(); }
bool JsonField::is_object() const { return !missing_ && value_->is_object(); }
bool JsonField::is_string() const { return !missing_ && value_->is_string(); }

bool JsonField::is_off() const {
  return !*this || *value_ == false || (value_->is_structured() && value_->empty());
}

JsonField JsonField::operator[](std::string_view key) const {
  if (!*this) return *this;
  if (!is_object()) reject_type("an object");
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
  if (!is_array()) reject_type("an array");
  return value_->size();
}

void JsonField::for_each_element(const std::function<void(JsonField)>& visit) const {
  for (size_t index = 0; index < size(); ++index) visit((*this)[index]);
}

void JsonField::for_each_member(
    const std::function<void(std::string_view, JsonField)>& visit) const {
  if (!*this) return;
  if (!is_object()) reject_type("an object");
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    visit(key, {document_, &value});
  }
}

template <>
bool JsonField::get() const {
  if (missing_ || !value_->is_boolean()) reject_type("true or false");
  return value_->get<bool>();
}

template <>
int32_t JsonField::get() const {
  if (missing_ || !value_->is_number_integer()) reject_type("an integer");
  if (std::abs(value_->get<double>()) > std::numeric_limits<int32_t>::max()) {
    reject(ErrorKind::invalid_file, "is too large");
  }
  return value_->get<int32_t>();
}

template <>
float JsonField::get() const {
  if (missing_ || !value_->is_number()) reject_type("a number");
  if (std::abs(value_->get<double>()) > std::numeric_limits<float>::max()) {
    reject(ErrorKind::invalid_file, "is too large");
  }
  return value_->get<float>();
}

template <>
std::string_view JsonField::get() const {
  if (!is_string()) reject_type("a string");
  return value_->get_ref<const std::string&>();
}

std::string JsonField::describe(std::string_view problem) const {
  std::string place = place_of(value_, *document_->root_).value_or("");
  if (missing_) place.append(".").append(missing_key_);
  return fmt::format("{}: {} {}", document_->name(), place.erase(0, 1), problem);
}

void JsonField::reject(ErrorKind kind, std::string_view problem) const {
  fail(kind, "{}", describe(problem));
}

void JsonField::reject_type(std::string_view wanted) const {
  if (missing_) reject(ErrorKind::invalid_file, "is missing");
  reject(ErrorKind::invalid_file,
         fmt::format("must be {}, but is a JSON {}", wanted, value_->type_name()));
}

}  // namespace tenon
