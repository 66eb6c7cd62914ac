#include "loaders/metadata/config_reader.hpp"

#include <algorithm>
#include <functional>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/json_file.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr size_t max_config_bytes = size_t{16} << 20;
constexpr uint64_t max_list_length = 1 << 16;

Json list_to_json(const GgufMetadata& metadata, const std::string& key,
                  const GgufMetadata::Entry& entry) {
  if (entry.count > max_list_length) {
    fail(ErrorKind::invalid_file, "{}: {} has {} elements, too many for a setting",
         metadata.source(), key, entry.count);
  }
  switch (entry.type) {
    case GgufType::boolean: return metadata.get<std::vector<bool>>(key);
    case GgufType::string: return metadata.get<std::vector<std::string_view>>(key);
    case GgufType::f32:
    case GgufType::f64: return metadata.get<std::vector<float>>(key);
    default: return metadata.get<std::vector<int32_t>>(key);
  }
}

Json scalar_to_json(const GgufMetadata& metadata, const std::string& key, GgufType type) {
  switch (type) {
    case GgufType::boolean: return metadata.get<bool>(key);
    case GgufType::string: return metadata.get<std::string_view>(key);
    case GgufType::f32:
    case GgufType::f64: return metadata.get<double>(key);
    case GgufType::u64: return metadata.get<uint64_t>(key);
    default: return metadata.get<int64_t>(key);
  }
}

Json entry_to_json(const GgufMetadata& metadata, const std::string& key,
                   const GgufMetadata::Entry& entry) {
  return entry.is_array ? list_to_json(metadata, key, entry)
                        : scalar_to_json(metadata, key, entry.type);
}

/// False for NaN.
bool is_between(const Json& value, double min, double max) {
  return value.is_number() && value.get<double>() >= min && value.get<double>() <= max;
}

bool is_list_of(const Json& value, size_t length, Json::value_t type) {
  return value.is_array() && value.size() == length &&
         std::all_of(value.begin(), value.end(),
                     [&](const Json& item) { return item.type() == type; });
}

}  // namespace

ConfigReader::ConfigReader() : values_(std::make_shared<const Json>(Json::object())) {}

ConfigReader ConfigReader::from_json_file(const std::filesystem::path& path) {
  return {std::make_shared<const Json>(read_json_file(path, max_config_bytes)), path.string(), ""};
}

ConfigReader ConfigReader::from_gguf(const GgufMetadata& metadata, const std::string& prefix) {
  auto values = std::make_shared<Json>(Json::object());
  for (const auto& [key, entry] : metadata.entries()) {
    if (key.starts_with(prefix))
      (*values)[key.substr(prefix.size())] = entry_to_json(metadata, key, entry);
  }
  return {std::move(values), metadata.source(), prefix};
}

ConfigReader ConfigReader::from_gguf_key(const GgufMetadata& metadata, std::string_view key) {
  auto values = std::make_shared<Json>(Json::object());
  for (const auto& [name, entry] : metadata.entries()) {
    if (name == key) (*values)[name] = entry_to_json(metadata, name, entry);
  }
  return {std::move(values), metadata.source(), ""};
}

ConfigReader ConfigReader::with_defaults(std::string_view json) const {
  auto merged = std::make_shared<Json>(parse_json(json, "a family's defaults"));
  if (defaults_) merged->update(*defaults_);
  ConfigReader reader = *this;
  reader.defaults_ = std::move(merged);
  return reader;
}

ConfigReader ConfigReader::defaults() const {
  return {defaults_ ? defaults_ : std::make_shared<const Json>(Json::object()), source_, prefix_};
}

std::vector<std::string> ConfigReader::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : values_->items()) keys.push_back(item.key());
  return keys;
}

std::vector<std::string> ConfigReader::unread_keys() const {
  std::vector<std::string> unread = keys();
  std::erase_if(unread, [&](const std::string& key) { return was_read(key); });
  return unread;
}

bool ConfigReader::is_list(std::string_view key) const { return has(key) && find(key)->is_array(); }

bool ConfigReader::equals(std::string_view key, std::string_view json) const {
  const Json expected = parse_json(json, key);
  return has(key) ? *find(key) == expected : expected.is_null();
}

bool ConfigReader::mentions(std::string_view key) const { return values_->contains(key); }

const Json* ConfigReader::find(std::string_view key) const {
  read_keys_->emplace(key);
  const Json& values = defaults_ && !mentions(key) ? *defaults_ : *values_;
  const auto value = values.find(key);
  return value == values.end() || value->is_null() ? nullptr : &*value;
}

template <class T, class Predicate>
std::optional<T> ConfigReader::checked(std::string_view key, std::string_view expected,
                                       Predicate valid) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!std::invoke(valid, *value)) reject(key, expected);
  return value->get<T>();
}

std::optional<uint32_t> ConfigReader::integer(std::string_view key, uint32_t min,
                                              uint32_t max) const {
  return checked<uint32_t>(
      key, fmt::format("an integer from {} to {}", min, max),
      [&](const Json& value) { return value.is_number_integer() && is_between(value, min, max); });
}

std::optional<double> ConfigReader::number(std::string_view key, double min, double max) const {
  return checked<double>(key, fmt::format("a number from {:g} to {:g}", min, max),
                         [&](const Json& value) { return is_between(value, min, max); });
}

std::optional<bool> ConfigReader::flag(std::string_view key) const {
  return checked<bool>(key, "true or false", &Json::is_boolean);
}

std::optional<std::string> ConfigReader::text(std::string_view key) const {
  return checked<std::string>(key, "a string", &Json::is_string);
}

std::optional<ConfigReader> ConfigReader::object(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) reject(key, "an object");
  return ConfigReader({values_, value}, source_, fmt::format("{}{}.", prefix_, key));
}

std::unique_ptr<ConfigSource> ConfigReader::section(std::string_view key) const {
  const std::optional<ConfigReader> nested = object(key);
  return nested ? std::make_unique<ConfigReader>(*nested) : nullptr;
}

std::optional<std::vector<std::string>> ConfigReader::texts(std::string_view key) const {
  return checked<std::vector<std::string>>(key, "a list of strings", [](const Json& value) {
    return is_list_of(value, value.size(), Json::value_t::string);
  });
}

std::optional<std::vector<bool>> ConfigReader::flags(std::string_view key, size_t length) const {
  return checked<std::vector<bool>>(
      key, fmt::format("a list of {} booleans", length),
      [&](const Json& value) { return is_list_of(value, length, Json::value_t::boolean); });
}

std::optional<std::vector<std::string>> ConfigReader::texts(std::string_view key,
                                                            size_t length) const {
  return checked<std::vector<std::string>>(
      key, fmt::format("a list of {} strings", length),
      [&](const Json& value) { return is_list_of(value, length, Json::value_t::string); });
}

std::optional<std::vector<uint32_t>> ConfigReader::integers(std::string_view key, size_t length,
                                                            uint32_t min, uint32_t max) const {
  const auto fits = [&](const Json& item) {
    return item.is_number_integer() && is_between(item, min, max);
  };
  return checked<std::vector<uint32_t>>(
      key, fmt::format("a list of {} integers from {} to {}", length, min, max),
      [&](const Json& value) {
        return value.is_array() && value.size() == length &&
               std::all_of(value.begin(), value.end(), fits);
      });
}

std::optional<std::vector<float>> ConfigReader::numbers(std::string_view key, size_t length,
                                                        double min, double max) const {
  const auto fits = [&](const Json& item) { return is_between(item, min, max); };
  return checked<std::vector<float>>(
      key, fmt::format("a list of {} numbers from {:g} to {:g}", length, min, max),
      [&](const Json& value) {
        return value.is_array() && value.size() == length &&
               std::all_of(value.begin(), value.end(), fits);
      });
}

uint32_t ConfigReader::required_integer(std::string_view key, uint32_t min, uint32_t max) const {
  if (!has(key)) reject(key, "an integer");
  return *integer(key, min, max);
}

double ConfigReader::required_number(std::string_view key, double min, double max) const {
  if (!has(key)) reject(key, "a number");
  return *number(key, min, max);
}

std::string ConfigReader::required_text(std::string_view key) const {
  if (!has(key)) reject(key, "a string");
  return *text(key);
}

void ConfigReader::refuse_any(std::span<const Unsupported> settings) const {
  for (const Unsupported& setting : settings) {
    if (has(setting.key) && !equals(setting.key, setting.neutral)) {
      refuse(setting.key, fmt::format("there is no support for {}", setting.feature));
    }
  }
}

void ConfigReader::refuse(std::string_view key, std::string_view reason) const {
  fail(ErrorKind::unsupported, "{}; {}", describe(key), reason);
}

void ConfigReader::reject(std::string_view key, std::string_view expected) const {
  fail(ErrorKind::invalid_file, "{}, but must be {}", describe(key), expected);
}

std::string ConfigReader::describe(std::string_view key) const {
  std::string value = mentions(key) ? "null" : "missing";
  if (const Json* found = find(key)) {
    value = found->is_number_float()  // JSON has no spelling for NaN.
                ? fmt::format("{:#g}", found->get<double>())
                : found->dump(-1, ' ', true, Json::error_handler_t::replace);
  }
  constexpr size_t max_length = 100;
  if (value.size() > max_length) value = value.substr(0, max_length) + "...";
  return fmt::format("{}: {}{} is {}", source_, prefix_, key, value);
}

}  // namespace tenon
