#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <tenon/plugin/host_memory.hpp>
#include <tenon/plugin/objects.hpp>

#include "vector.hpp"

namespace tenon::cpu {

inline constexpr uint32_t page_tokens = TENON_PAGE_TOKENS;

/// A page holds each head's keys as [head_dim, token] and then its values as [token, value_stride].
/// So in both of attention's products the lanes run over outputs.
class KvPool final : public plugin::Pool {
 public:
  /// Refuses a format that has no kernel.
  explicit KvPool(const tenon_pool_desc& desc);

  void grow(uint32_t page_count) override;

  size_t page_bytes() const { return heads * head_elements() * (is_f16 ? 2 : 4); }

  template <class Element>
  Element* keys(uint32_t page, uint32_t head) const {
    return reinterpret_cast<Element*>(pages_[page]) + head * head_elements();
  }

  template <class Element>
  Element* values(uint32_t page, uint32_t head) const {
    return keys<Element>(page, head) + size_t{head_dim} * page_tokens;
  }

  const bool is_f16;
  const uint32_t group;
  const uint32_t heads;
  const uint32_t head_dim;
  const uint32_t value_stride;  ///< head_dim, padded to a whole tile.

 private:
  size_t head_elements() const { return (size_t{head_dim} + value_stride) * page_tokens; }

  std::vector<plugin::HostMemory> extents_;
  std::vector<std::byte*> pages_;
};

}  // namespace tenon::cpu
