#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/plugin/half.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::reference {

/// Keys and values as floats that have been rounded to the pool's format.
class KvPool final : public plugin::Pool {
 public:
  explicit KvPool(const tenon_pool_desc& desc)
      : group(desc.group), heads(desc.heads), head_dim(desc.head_dim), half_(is_half(desc)) {}

  /// Refuses a format that is neither f16 nor f32.
  static bool is_half(const tenon_pool_desc& desc) {
    const std::string_view format = desc.format;
    if (format != TENON_STATE_KV_F16 && format != TENON_STATE_KV_F32) {
      plugin::refuse("no cache of format " + std::string(format));
    }
    return format == TENON_STATE_KV_F16;
  }

  static size_t page_floats(size_t heads, size_t head_dim) {
    return TENON_PAGE_TOKENS * 2 * heads * head_dim;
  }

  void grow(uint32_t page_count) override {
    while (pages_.size() < page_count) pages_.emplace_back(page_floats(heads, head_dim));
  }

  float round(float x) const { return half_ ? plugin::f16_to_f32(plugin::f32_to_f16(x)) : x; }

  /// [heads, head_dim]
  float* key(const uint32_t* page_table, uint32_t position) {
    std::vector<float>& page = pages_[page_table[position / TENON_PAGE_TOKENS]];
    return &page[position % TENON_PAGE_TOKENS * 2 * size_t{heads} * head_dim];
  }

  /// [heads, head_dim]
  float* value(const uint32_t* page_table, uint32_t position) {
    return key(page_table, position) + size_t{heads} * head_dim;
  }

  const uint32_t group;
  const uint32_t heads;
  const uint32_t head_dim;

 private:
  bool half_;
  std::vector<std::vector<float>> pages_;  // [page][slot, key or value, heads, head_dim]
};

}  // namespace tenon::reference
