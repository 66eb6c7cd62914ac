#include "loaders/metadata/config_reader.hpp"

#include <utility>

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
    default: return metadata.get<std::vector<int64_t>>(key);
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

/// A list of `length` items, or of any number, each of which `read` checks. `items` names them.
template <class Item, class Read>
std::optional<std::vector<Item>> read_list(JsonField list, std::optional<size_t> length,
                                           std::string_view items, Read read) {
  if (!list) return std::nullopt;
  if (!list.is_array() || list.size() != length.value_or(list.size())) {
    list.reject(length ? fmt::format("a list of {} {}", *length, items)
                       : fmt::format("a list of {}", items));
  }
  std::vector<Item> values;
  list.for_each_element([&](JsonField item) { values.push_back(static_cast<Item>(read(item))); });
  return values;
}

}  // namespace

ConfigReader::ConfigReader(std::shared_ptr<const Json> values, std::string source,
                           std::string prefix)
    : values_(std::make_shared<JsonDocument>(std::move(values), std::move(source),
                                             std::move(prefix))) {}

ConfigReader::ConfigReader() : ConfigReader(std::make_shared<const Json>(Json::object()), "", "") {}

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
  if (defaults_) merged->update(defaults_->json());
  ConfigReader reader = *this;
  reader.defaults_ = std::make_shared<JsonDocument>(std::move(merged), source(), values_->prefix());
  return reader;
}

ConfigReader ConfigReader::defaults() const {
  return {std::make_shared<const Json>(defaults_ ? defaults_->json() : Json::object()), source(),
          values_->prefix()};
}

std::vector<std::string> ConfigReader::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : values_->json().items()) keys.push_back(item.key());
  return keys;
}

std::vector<std::string> ConfigReader::unread_keys() const {
  std::vector<std::string> unread = keys();
  std::erase_if(unread, [&](const std::string& key) { return was_read(key); });
  return unread;
}

bool ConfigReader::equals(std::string_view key, std::string_view json) const {
  const Json expected = parse_json(json, key);
  return has(key) ? field(key).json() == expected : expected.is_null();
}

bool ConfigReader::mentions(std::string_view key) const { return values_->json().contains(key); }

JsonField ConfigReader::field(std::string_view key) const {
  read_keys_->emplace(key);
  const bool is_default = defaults_ && !mentions(key) && (*defaults_)[key];
  return (is_default ? *defaults_ : *values_)[key];
}

std::optional<uint32_t> ConfigReader::integer(std::string_view key, uint32_t min,
                                              uint32_t max) const {
  return has(key) ? std::optional(required_integer(key, min, max)) : std::nullopt;
}

std::optional<double> ConfigReader::number(std::string_view key, double min, double max) const {
  return has(key) ? std::optional(required_number(key, min, max)) : std::nullopt;
}

std::optional<bool> ConfigReader::flag(std::string_view key) const {
  return field(key).find<bool>();
}

std::optional<std::string> ConfigReader::text(std::string_view key) const {
  return field(key).find<std::string>();
}

std::optional<ConfigReader> ConfigReader::object(std::string_view key) const {
  const JsonField value = field(key);
  if (!value) return std::nullopt;
  if (!value.is_object()) value.reject("an object");
  return ConfigReader({mentions(key) ? values_ : defaults_, &value.json()}, source(),
                      fmt::format("{}{}.", values_->prefix(), key));
}

std::unique_ptr<ConfigSource> ConfigReader::section(std::string_view key) const {
  const std::optional<ConfigReader> nested = object(key);
  return nested ? std::make_unique<ConfigReader>(*nested) : nullptr;
}

std::optional<std::vector<std::string>> ConfigReader::texts(std::string_view key,
                                                            std::optional<size_t> length) const {
  return read_list<std::string>(field(key), length, "strings",
                                [](JsonField item) { return item.string(); });
}

std::optional<std::vector<bool>> ConfigReader::flags(std::string_view key, size_t length) const {
  return read_list<bool>(field(key), length, "booleans",
                         [](JsonField item) { return item.boolean(); });
}

std::optional<std::vector<uint32_t>> ConfigReader::integers(std::string_view key, size_t length,
                                                            uint32_t min, uint32_t max) const {
  return read_list<uint32_t>(field(key), length, "integers",
                             [&](JsonField item) { return item.integer(min, max); });
}

std::optional<std::vector<uint64_t>> ConfigReader::wide_integers(std::string_view key,
                                                                 size_t length) const {
  return read_list<uint64_t>(field(key), length, "integers",
                             [](JsonField item) { return item.integer(int64_t{0}, INT64_MAX); });
}

std::optional<std::vector<float>> ConfigReader::numbers(std::string_view key, size_t length,
                                                        double min, double max) const {
  return read_list<float>(field(key), length, "numbers",
                          [&](JsonField item) { return item.number(min, max); });
}

uint32_t ConfigReader::required_integer(std::string_view key, uint32_t min, uint32_t max) const {
  return static_cast<uint32_t>(field(key).integer(min, max));
}

double ConfigReader::required_number(std::string_view key, double min, double max) const {
  return field(key).number(min, max);
}

std::string ConfigReader::required_text(std::string_view key) const {
  return field(key).get<std::string>();
}

void ConfigReader::refuse_any(std::span<const Unsupported> settings) const {
  for (const Unsupported& setting : settings) {
    if (has(setting.key) && !equals(setting.key, setting.neutral)) {
      refuse(setting.key, fmt::format("there is no support for {}", setting.feature));
    }
  }
}

void ConfigReader::refuse(std::string_view key, std::string_view reason) const {
  fail(ErrorKind::unsupported, "{}; {}", field(key).describe_value(), reason);
}

void ConfigReader::reject(std::string_view key, std::string_view expected) const {
  field(key).reject(expected);
}

}  // namespace tenon
