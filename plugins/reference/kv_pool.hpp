#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <tenon/plugin/kv_format.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::reference {

/// A paged KV cache of floats that have been rounded to the pool's format.
class KvPool final : public plugin::Pool {
 public:
  explicit KvPool(const tenon_pool_desc& desc)
      : format(plugin::kv_format_of(desc)),
        group(desc.group),
        heads(desc.heads),
        head_dim(desc.head_dim) {}

  static size_t page_floats(size_t heads, size_t head_dim) {
    return TENON_PAGE_TOKENS * 2 * heads * head_dim;
  }

  void grow(uint32_t page_count) override {
    while (pages_.size() < page_count) pages_.emplace_back(page_floats(heads, head_dim));
  }

  /// [heads, head_dim]
  float* key(const uint32_t* block_table, uint32_t position) {
    std::vector<float>& page = pages_[block_table[position / TENON_PAGE_TOKENS]];
    return &page[position % TENON_PAGE_TOKENS * 2 * size_t{heads} * head_dim];
  }

  /// [heads, head_dim]
  float* value(const uint32_t* block_table, uint32_t position) {
    return key(block_table, position) + size_t{heads} * head_dim;
  }

  const plugin::KvFormat format;
  const uint32_t group;
  const uint32_t heads;
  const uint32_t head_dim;

 private:
  std::vector<std::vector<float>> pages_;  // [page][slot, key or value, heads, head_dim]
};

}  // namespace tenon::reference
