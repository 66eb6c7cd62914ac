#include "kv_pool.hpp"

#include <algorithm>
#include <string>
#include <string_view>

namespace tenon::cpu {

KvPool::KvPool(const tenon_pool_desc& desc)
    : is_f16(desc.format == std::string_view(TENON_STATE_KV_F16)),
      group(desc.group),
      heads(desc.heads),
      head_dim(desc.head_dim),
      value_stride(round_up(desc.head_dim, page_tokens)) {
  if (!is_f16 && desc.format != std::string_view(TENON_STATE_KV_F32)) {
    plugin::refuse(std::string("no kernel for a cache of format ") + desc.format);
  }
}

void KvPool::grow(uint32_t page_count) {
  if (page_count <= pages_.size()) return;
  // Doubling keeps the mappings few, and a page takes no memory until it is written.
  const size_t added = std::max(page_count - pages_.size(), pages_.size());
  pages_.reserve(pages_.size() + added);
  std::byte* extent = extents_.emplace_back(added * page_bytes()).data();
  for (size_t i = 0; i < added; ++i) pages_.push_back(extent + i * page_bytes());
}

}  // namespace tenon::cpu
