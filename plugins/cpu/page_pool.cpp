#include "page_pool.hpp"

#include <algorithm>

namespace tenon::cpu {

void PagePool::grow(uint32_t page_count) {
  if (page_count <= pages_.size()) return;
  // Growing ahead keeps the mappings few, but only a little, since RLIMIT_AS counts unused ones
  // too.
  constexpr size_t usual_extent_bytes = size_t{4} << 20;
  const size_t ahead =
      std::max(std::min(pages_.size(), usual_extent_bytes / page_bytes), pages_.size() / 8);
  const size_t added = std::max(page_count - pages_.size(), ahead);
  pages_.reserve(pages_.size() + added);
  // Huge pages are read faster. From this size on, what they waste is small beside the pool.
  constexpr size_t least_for_huge_pages = size_t{4} << 20;
  using Pages = plugin::HostMemory::Pages;
  const Pages kind =
      pages_.size() * page_bytes >= least_for_huge_pages ? Pages::huge : Pages::small;
  std::byte* extent = extents_.emplace_back(added * page_bytes, kind).data();
  for (size_t i = 0; i < added; ++i) pages_.push_back(extent + i * page_bytes);
}

}  // namespace tenon::cpu
