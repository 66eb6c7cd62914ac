#include "page_pool.hpp"

#include <algorithm>

namespace tenon::cpu {

void PagePool::grow(uint32_t page_count) {
  if (page_count <= pages_.size()) return;
  // Doubling keeps the mappings few.
  const size_t added = std::max(page_count - pages_.size(), pages_.size());
  pages_.reserve(pages_.size() + added);
  // Huge pages are read faster, and by then what one wastes is small beside the pool.
  constexpr size_t least_for_huge_pages = size_t{4} << 20;
  using Pages = plugin::HostMemory::Pages;
  const Pages kind =
      pages_.size() * page_bytes >= least_for_huge_pages ? Pages::huge : Pages::small;
  std::byte* extent = extents_.emplace_back(added * page_bytes, kind).data();
  for (size_t i = 0; i < added; ++i) pages_.push_back(extent + i * page_bytes);
}

}  // namespace tenon::cpu
