#include "loaders/gguf/metadata.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are read as they lie");

struct TypeInfo {
  std::string_view name;
  size_t bytes;
};

constexpr std::array<TypeInfo, 13> types{{
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"uint32", 4},
    {"int32", 4},
    {"float32", 4},
    {"bool", 1},
    {"string", 0},
    {"array", 0},
    {"uint64", 8},
    {"int64", 8},
    {"float64", 8},
}};

template <class T>
constexpr bool is_vector = false;
template <class T>
constexpr bool is_vector<std::vector<T>> = true;

/// Walks over the elements of one value.
class ValueReader {
 public:
  ValueReader(std::string_view source, std::string_view key, const GgufMetadata::Entry& entry,
              const char* header)
      : source_(source), key_(key), entry_(entry), at_(header + entry.offset) {}

  template <class T>
  T whole() {
    if (entry_.is_array != is_vector<T>) mismatch(is_vector<T> ? "an array" : "a single value");
    if constexpr (is_vector<T>) {
      T values;
      values.reserve(entry_.count);
      for (uint64_t i = 0; i < entry_.count; ++i) values.push_back(next<typename T::value_type>());
      return values;
    } else {
      return next<T>();
    }
  }

 private:
  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, std::string_view>) {
      if (entry_.type != GgufType::string) mismatch("text");
      const auto length = take<uint64_t>();
      return {std::exchange(at_, at_ + length), length};
    } else if constexpr (std::is_same_v<T, bool>) {
      if (entry_.type != GgufType::boolean) mismatch("boolean");
      return take<uint8_t>() != 0;
    } else {
      return next_number<T>();
    }
  }

  template <class T>
  T next_number() {
    switch (entry_.type) {
      case GgufType::u8: return convert<T>(take<uint8_t>());
      case GgufType::i8: return convert<T>(take<int8_t>());
      case GgufType::u16: return convert<T>(take<uint16_t>());
      case GgufType::i16: return convert<T>(take<int16_t>());
      case GgufType::u32: return convert<T>(take<uint32_t>());
      case GgufType::i32: return convert<T>(take<int32_t>());
      case GgufType::u64: return convert<T>(take<uint64_t>());
      case GgufType::i64: return convert<T>(take<int64_t>());
      case GgufType::f32: return convert<T>(take<float>());
      case GgufType::f64: return convert<T>(take<double>());
      default: mismatch("numeric");
    }
  }

  template <class T, class Stored>
  T convert(Stored value) const {
    if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Stored>) {
      mismatch("integer");
    } else if constexpr (std::is_integral_v<T>) {
      if (!std::in_range<T>(value)) {
        fail(ErrorKind::invalid_file, "{}: {} holds {}, which is out of range", source_, key_,
             value);
      }
    }
    return static_cast<T>(value);
  }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, std::exchange(at_, at_ + sizeof value), sizeof value);
    return value;
  }

  [[noreturn]] void mismatch(std::string_view expected) const {
    fail(ErrorKind::invalid_file, "{}: {} must be {}, but has type {}{}", source_, key_, expected,
         entry_.is_array ? "array of " : "", types.at(static_cast<size_t>(entry_.type)).name);
  }

  std::string_view source_;
  std::string_view key_;
  GgufMetadata::Entry entry_;
  const char* at_;
};

}  // namespace

size_t scalar_bytes(GgufType type) { return types.at(static_cast<size_t>(type)).bytes; }

template <class T>
std::optional<T> GgufMetadata::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return std::nullopt;
  return ValueReader(source_, key, entry->second, header_.data()).whole<T>();
}

void GgufMetadata::fail_missing(std::string_view key) const {
  fail(ErrorKind::invalid_file, "{} lacks the key {}", source_, key);
}

std::optional<std::string_view> GgufMetadata::find_bytes(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  if (!entry.is_array || (entry.type != GgufType::u8 && entry.type != GgufType::i8)) {
    fail(ErrorKind::invalid_file, "{}: {} must be an array of bytes", source_, key);
  }
  return bytes_of(entry);
}

void GgufMetadata::erase(std::string_view key) {
  if (const auto found = entries_.find(key); found != entries_.end()) entries_.erase(found);
}

void GgufMetadata::rename(std::string_view key, const std::string& new_key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  const Entry entry = entries_.extract(found).mapped();
  entries_.emplace(new_key, entry);
}

void GgufMetadata::append(const std::string& key, Entry entry, std::string_view encoded) {
  entry.offset = header_.size();
  header_.insert(header_.end(), encoded.begin(), encoded.end());
  entry.end = header_.size();
  entries_.insert_or_assign(key, entry);
}

void GgufMetadata::set(const std::string& key, uint32_t number) {
  append(key, {GgufType::u32, false, 1}, {reinterpret_cast<const char*>(&number), sizeof number});
}

void GgufMetadata::set_text(const std::string& key, std::string_view text) {
  const uint64_t length = text.size();
  append(key, {GgufType::string, false, 1},
         std::string(reinterpret_cast<const char*>(&length), sizeof length).append(text));
}

void GgufMetadata::set_bytes(const std::string& key, std::string_view bytes) {
  append(key, {GgufType::u8, true, bytes.size()}, bytes);
}

template std::optional<bool> GgufMetadata::find(std::string_view) const;
template std::optional<int32_t> GgufMetadata::find(std::string_view) const;
template std::optional<uint32_t> GgufMetadata::find(std::string_view) const;
template std::optional<int64_t> GgufMetadata::find(std::string_view) const;
template std::optional<uint64_t> GgufMetadata::find(std::string_view) const;
template std::optional<float> GgufMetadata::find(std::string_view) const;
template std::optional<double> GgufMetadata::find(std::string_view) const;
template std::optional<std::string_view> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<bool>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<int32_t>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<uint32_t>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<int64_t>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<float>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<std::string_view>> GgufMetadata::find(std::string_view) const;

}  // namespace tenon
