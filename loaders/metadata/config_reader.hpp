#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/models/config_source.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {

class GgufMetadata;

/// A model's settings, from config.json or from GGUF metadata. It looks keys up, gives absent ones
/// their defaults and records which were read. JsonField checks the values.
class ConfigReader final : public ConfigSource {
 public:
  /// One with no keys.
  ConfigReader();

  static ConfigReader from_json_file(const std::filesystem::path& path);

  /// The keys that begin with `prefix`, which is dropped from them.
  static ConfigReader from_gguf(const GgufMetadata& metadata, const std::string& prefix);

  /// Just this key, under its whole name.
  static ConfigReader from_gguf_key(const GgufMetadata& metadata, std::string_view key);

  /// Adds a JSON object of the values that absent keys have. Earlier defaults win over later ones.
  ConfigReader with_defaults(std::string_view json) const;
  ConfigReader defaults() const;

  const std::string& source() const { return values_->name(); }
  std::vector<std::string> keys() const override;

  /// Whether anything has looked the key up, here or in a copy. Copies share that record, so they
  /// may be used by only one thread at a time.
  bool was_read(std::string_view key) const { return read_keys_->contains(key); }
  std::vector<std::string> unread_keys() const;
  void ignore(std::string_view key) const override { read_keys_->emplace(key); }

  bool has(std::string_view key) const override { return static_cast<bool>(field(key)); }
  bool is_list(std::string_view key) const override { return field(key).is_array(); }
  bool mentions(std::string_view key) const override;
  bool equals(std::string_view key, std::string_view json) const override;
  size_t length(std::string_view key) const override {
    return is_list(key) ? field(key).size() : 0;
  }

  std::optional<uint32_t> integer(std::string_view key, uint32_t min, uint32_t max) const override;
  std::optional<double> number(std::string_view key, double min, double max) const override;
  std::optional<bool> flag(std::string_view key) const override;
  std::optional<std::string> text(std::string_view key) const override;
  std::optional<ConfigReader> object(std::string_view key) const;
  std::unique_ptr<ConfigSource> section(std::string_view key) const override;

  /// Lists of exactly `length` items, if it is given.
  std::optional<std::vector<bool>> flags(std::string_view key, size_t length) const override;
  std::optional<std::vector<std::string>> texts(std::string_view key,
                                                std::optional<size_t> length = {}) const override;
  std::optional<std::vector<uint32_t>> integers(std::string_view key, size_t length, uint32_t min,
                                                uint32_t max) const override;
  std::optional<std::vector<uint64_t>> wide_integers(std::string_view key,
                                                     size_t length) const override;
  std::optional<std::vector<float>> numbers(std::string_view key, size_t length, double min,
                                            double max) const override;

  uint32_t required_integer(std::string_view key, uint32_t min, uint32_t max) const override;
  double required_number(std::string_view key, double min, double max) const;
  std::string required_text(std::string_view key) const;

  void refuse_any(std::span<const Unsupported> settings) const override;
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const override;
  [[noreturn]] void reject(std::string_view key, std::string_view expected) const override;

 private:
  using Json = nlohmann::json;
  using KeySet = std::set<std::string, std::less<>>;

  ConfigReader(std::shared_ptr<const Json> values, std::string source, std::string prefix);

  JsonField field(std::string_view key) const;

  std::shared_ptr<const JsonDocument> values_;
  std::shared_ptr<const JsonDocument> defaults_;  ///< May be null.
  std::shared_ptr<KeySet> read_keys_ = std::make_shared<KeySet>();
};

}  // namespace tenon
