#pragma once

#include <memory>

#include "kv/paged_kv_cache.hpp"
#include "ops/kernels.hpp"

namespace tenon::cpu {

/// Instantiates a kernel for the layout of the node's KV cache.
template <template <KvLayout> class KernelClass, class... Args>
KernelPointer for_pool(const tenon_node& node, const Args&... args) {
  const auto& pool = plugin::from_handle<PagedKvCache>(node.pool);
  return with_layout(pool.format, pool.head_dim,
                     [&]<class Layout>(const Layout& layout) -> KernelPointer {
                       return std::make_unique<KernelClass<Layout>>(layout, pool, args...);
                     });
}

}  // namespace tenon::cpu
