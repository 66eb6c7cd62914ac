#include "core/text/jinja/storage.hpp"

#include <algorithm>

#include "core/text/jinja/operators.hpp"

namespace tenon::jinja {
namespace {

constexpr size_t largest_unindexed_dict = 8;

size_t hash_of(Sandbox& sandbox, const Value& key, int depth = 0) {
  if (key.is(Kind::text)) {
    sandbox.scan(key.text().size());
    return std::hash<std::string_view>{}(key.text());
  }
  sandbox.step();
  if (key.is_number()) return std::hash<double>{}(key.as_real());
  size_t hash = 0;
  if (key.is(Kind::list)) {
    const DepthGuard guard(depth, max_value_depth, "a value is");
    for (const Value& item : key.items()) hash = hash * 31 + hash_of(sandbox, item, depth);
  }
  return hash;
}

}  // namespace

void TextStorage::admit(Sandbox& sandbox, size_t size) const {
  const size_t limit = sandbox.limits().text_bytes;
  if (bytes.size() + size > limit) fault("the output or a string exceeds {} bytes", limit);
  sandbox.scan(size);
}

void TextStorage::append_bytes(std::string_view tail) {
  if (const size_t size = bytes.size() + tail.size(); size > bytes.capacity()) {
    const size_t capacity = std::max(size, 2 * bytes.capacity());
    charge(2 * (capacity - bytes.capacity()));
    bytes.reserve(capacity);
    origins.reserve(capacity);
  }
  bytes += tail;
  ascii = ascii && std::ranges::none_of(tail, [](char byte) { return (byte & 0x80) != 0; });
}

void TextStorage::append(Sandbox& sandbox, std::string_view tail, Origin origin) {
  admit(sandbox, tail.size());
  append_bytes(tail);
  origins.append(tail.size(), static_cast<char>(origin));
}

void TextStorage::append(Sandbox& sandbox, const TextStorage& source, size_t begin, size_t size) {
  admit(sandbox, size);
  append_bytes(std::string_view(source.bytes).substr(begin, size));
  origins.append(source.origins, begin, size);
}

void ListStorage::push(Sandbox& sandbox, Value item) {
  sandbox.step();
  if (items.size() == items.capacity()) {
    const size_t more = std::max<size_t>(items.size(), 2);
    charge(more * sizeof(Value));
    items.reserve(items.size() + more);
  }
  items.push_back(std::move(item));
}

Value* DictStorage::find(Sandbox& sandbox, const Value& key) {
  if (index_.empty()) {
    for (auto& [candidate, value] : entries) {
      if (equal(sandbox, candidate, key)) return &value;
    }
    return nullptr;
  }
  const size_t hash = hash_of(sandbox, key);
  for (auto slot = index_.find(hash); slot != index_.end() && slot->first == hash; ++slot) {
    auto& [candidate, value] = entries[slot->second];
    if (equal(sandbox, candidate, key)) return &value;
  }
  return nullptr;
}

void DictStorage::set(Sandbox& sandbox, const Value& key, Value value) {
  if (Value* slot = find(sandbox, key)) {
    *slot = std::move(value);
    return;
  }
  charge(2 * sizeof(Entry));  // With its share of spare capacity and of the index.
  entries.emplace_back(key, std::move(value));
  if (entries.size() <= largest_unindexed_dict) return;
  for (size_t i = index_.size(); i < entries.size(); ++i) {
    index_.emplace(hash_of(sandbox, entries[i].first), i);
  }
}

}  // namespace tenon::jinja
