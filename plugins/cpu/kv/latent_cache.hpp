#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/plugin/latent.hpp>

#include "math.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {

/// One layer's latent cache. A page is [head, entry, dimension], so that sparse attention reads
/// whole cache lines of any entry. Entries are padded with zeros to whole vectors.
class LatentCache final : public PagePool {
 public:
  explicit LatentCache(const tenon_pool_desc& desc)
      : LatentCache(desc.group, plugin::LatentShape(desc)) {}

  void write(const uint32_t* block_table, uint32_t entry, uint32_t head, const float* x) const {
    std::byte* to = address_of(block_table, entry, head);
    for_each_vector(shape.head_dim, [&](size_t at, auto size) {
      shape.is_f16 ? store(reinterpret_cast<F16*>(to) + at, load(x + at, size))
                   : store(reinterpret_cast<float*>(to) + at, load(x + at, size));
    });
  }

  /// Fills whole vectors of `to`.
  void read(const uint32_t* block_table, uint32_t entry, uint32_t head, float* to) const {
    const std::byte* from = address_of(block_table, entry, head);
    const auto widen = [&](const auto* elements) {
      for (size_t at = 0; at < shape.head_dim; at += lanes) store(to + at, load(elements + at));
    };
    shape.is_f16 ? widen(reinterpret_cast<const F16*>(from))
                 : widen(reinterpret_cast<const float*>(from));
  }

  void prefetch_entry(const uint32_t* block_table, uint32_t entry, uint32_t head) const {
    const std::byte* from = address_of(block_table, entry, head);
    for (size_t at = 0; at < entry_bytes(shape); at += cache_line)
      prefetch<cache_line, CacheLevel::second>(from, at);
  }

  const plugin::LatentShape shape;

 private:
  LatentCache(uint32_t page_group, const plugin::LatentShape& of)
      : PagePool(page_group, round_up(entry_bytes(of) * of.page_entries() * of.heads, cache_line)),
        shape(of) {}

  static size_t entry_bytes(const plugin::LatentShape& of) {
    return round_up<size_t>(of.head_dim, virtual_lanes) * (of.is_f16 ? sizeof(F16) : sizeof(float));
  }

  std::byte* address_of(const uint32_t* block_table, uint32_t entry, uint32_t head) const {
    return page(block_table[shape.page_of(entry)]) +
           (head * shape.page_entries() + shape.slot_of(entry)) * entry_bytes(shape);
  }
};

}  // namespace tenon::cpu
