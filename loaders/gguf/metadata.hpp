#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// The format's own numbering.
enum class GgufType : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

/// The size of a number or boolean; 0 for a string or an array.
size_t scalar_bytes(GgufType type);

/// A GGUF file's keys and values. Values stay in the header's bytes until they are asked for.
///
/// The getters take bool, int32_t, uint32_t, int64_t, uint64_t, float, double, std::string_view, or
/// a std::vector of bool, int32_t, uint32_t, float or std::string_view. An integer of any width
/// converts if it fits, and any number converts to floating point; every other mismatch is an error
/// that names the file and the key. String views live as long as this object, even if it moves.
class GgufMetadata {
 public:
  /// Where a value is in the header. The parser has checked that all of it is there.
  struct Entry {
    GgufType type;  ///< Of the elements, if this is an array.
    bool is_array;
    uint64_t count;
    size_t offset;
    size_t end;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  GgufMetadata() = default;
  GgufMetadata(std::string source, std::vector<char> header, Entries entries)
      : source_(std::move(source)), header_(std::move(header)), entries_(std::move(entries)) {}

  /// The file's path, for messages.
  const std::string& source() const { return source_; }
  const Entries& entries() const { return entries_; }
  bool contains(std::string_view key) const { return entries_.contains(key); }

  /// Without its type or its count.
  std::string_view bytes_of(const Entry& entry) const {
    return {header_.data() + entry.offset, entry.end - entry.offset};
  }

  /// The value, or nothing if the key is absent.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  /// An array of bytes, signed or not.
  std::optional<std::string_view> find_bytes(std::string_view key) const;

  /// The value of a key that must be there.
  template <class T>
  T get(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value) fail_missing(key);
    return *std::move(value);
  }

  // These change only what is in memory. Setting a value ends the life of all views.
  void erase(std::string_view key);
  void rename(std::string_view key, const std::string& new_key);  ///< If that exists, it wins.
  void set(const std::string& key, uint32_t number);
  void set_text(const std::string& key, std::string_view text);
  void set_bytes(const std::string& key, std::string_view bytes);

 private:
  void append(const std::string& key, Entry entry, std::string_view encoded);
  [[noreturn]] void fail_missing(std::string_view key) const;

  std::string source_;
  std::vector<char> header_;
  Entries entries_;
};

}  // namespace tenon
