#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <tenon/plugin/host_memory.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::cpu {

inline constexpr uint32_t page_tokens = TENON_PAGE_TOKENS;

/// The pages of a KV cache or a recurrent state. They take memory only as they are written.
class PagePool : public plugin::Pool {
 public:
  PagePool(uint32_t page_group, size_t bytes) : group(page_group), page_bytes(bytes) {}

  void grow(uint32_t page_count) final;

  std::byte* page(uint32_t id) const { return pages_[id]; }

  const uint32_t group;
  const size_t page_bytes;

 private:
  std::vector<plugin::HostMemory> extents_;
  std::vector<std::byte*> pages_;
};

}  // namespace tenon::cpu
