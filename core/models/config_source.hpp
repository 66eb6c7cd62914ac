#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// How a family's hooks reach the keys that a ConfigField cannot describe. The loaders implement
// both classes, so a family knows the keys of a file and nothing of its format.

namespace tenon {

/// A model file's settings. Every getter checks type and range, and names the file and the key if
/// it fails. A key that is absent or null gives no value.
class ConfigSource {
 public:
  /// A setting that changes the arithmetic in a way that no graph does, unless it is `neutral`.
  struct Unsupported {
    std::string_view key;
    std::string_view neutral;  ///< As JSON.
    std::string_view feature;  ///< What it asks for.
  };

  virtual ~ConfigSource() = default;

  virtual std::vector<std::string> keys() const = 0;
  virtual bool has(std::string_view key) const = 0;
  virtual bool is_list(std::string_view key) const = 0;

  /// Whether the file itself has the key, even as null. Defaults do not count.
  virtual bool mentions(std::string_view key) const = 0;

  /// Marks a key as harmless, whatever its value.
  virtual void ignore(std::string_view key) const = 0;

  /// Whether the value is the one that `json` spells. An absent key is "null".
  virtual bool equals(std::string_view key, std::string_view json) const = 0;

  virtual std::optional<uint32_t> integer(std::string_view key, uint32_t min,
                                          uint32_t max) const = 0;
  virtual uint32_t required_integer(std::string_view key, uint32_t min, uint32_t max) const = 0;
  virtual std::optional<double> number(std::string_view key, double min, double max) const = 0;
  virtual std::optional<bool> flag(std::string_view key) const = 0;
  virtual std::optional<std::string> text(std::string_view key) const = 0;

  /// Lists of exactly `length` items.
  virtual std::optional<std::vector<bool>> flags(std::string_view key, size_t length) const = 0;
  virtual std::optional<std::vector<uint32_t>> integers(std::string_view key, size_t length,
                                                        uint32_t min, uint32_t max) const = 0;
  virtual std::optional<std::vector<uint64_t>> wide_integers(std::string_view key,
                                                             size_t length) const = 0;
  virtual std::optional<std::vector<float>> numbers(std::string_view key, size_t length, double min,
                                                    double max) const = 0;
  virtual std::optional<std::vector<std::string>> texts(
      std::string_view key, std::optional<size_t> length = {}) const = 0;

  /// How many items a list has. Any other value has none.
  virtual size_t length(std::string_view key) const = 0;

  /// The settings nested under `key`, or null.
  virtual std::unique_ptr<ConfigSource> section(std::string_view key) const = 0;

  virtual void refuse_any(std::span<const Unsupported> settings) const = 0;

  /// Fails as unsupported, quoting the key and its value before `reason`.
  [[noreturn]] virtual void refuse(std::string_view key, std::string_view reason) const = 0;

  /// Fails as invalid, likewise. `expected` follows "must be".
  [[noreturn]] virtual void reject(std::string_view key, std::string_view expected) const = 0;
};

/// The settings of a GGUF file that is being written.
class ConfigSink {
 public:
  using Value =
      std::variant<bool, uint32_t, float, std::string, std::vector<bool>, std::vector<uint32_t>,
                   std::vector<int32_t>, std::vector<uint64_t>, std::vector<float>>;

  virtual ~ConfigSink() = default;

  /// `key` is as in ConfigKey. The last value for a key wins.
  virtual void set(std::string_view key, const Value& value) = 0;

  /// Fails, saying that the architecture cannot express `what`.
  [[noreturn]] virtual void refuse(std::string_view what) const = 0;
};

}  // namespace tenon
