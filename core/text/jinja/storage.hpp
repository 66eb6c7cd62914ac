#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/text/jinja/value.hpp"

// What lies behind strings, lists and dicts. Each only ever grows, and pays before it does.

namespace tenon::jinja {

class TextStorage final : public Object {
 public:
  /// Appends `tail`. The caller then appends as many origins.
  void append_bytes(std::string_view tail);
  void append(Sandbox& sandbox, std::string_view tail, Origin origin);
  void append(Sandbox& sandbox, const TextStorage& source, size_t begin, size_t size);

  std::string bytes;
  std::string origins;  ///< One Origin for each byte.
  bool ascii = true;

 private:
  void admit(Sandbox& sandbox, size_t size) const;
};

class ListStorage final : public Object {
 public:
  void push(Sandbox& sandbox, Value item);

  std::vector<Value> items;

 private:
  void drop_references() noexcept override { items.clear(); }
};

class DictStorage final : public Object {
 public:
  Value* find(Sandbox& sandbox, const Value& key);
  void set(Sandbox& sandbox, const Value& key, Value value);

  std::vector<Entry> entries;

 private:
  void drop_references() noexcept override { entries.clear(); }

  /// From a key's hash to its position. Empty while a linear search is faster.
  std::unordered_multimap<size_t, size_t> index_;
};

}  // namespace tenon::jinja
