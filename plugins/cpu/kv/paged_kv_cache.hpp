#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/plugin/kv_format.hpp>

#include "kv/float_layout.hpp"
#include "kv/quantized_layout.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {

/// Calls `body` with the KvLayout of a format, and returns its result.
template <class Body>
auto with_layout(plugin::KvFormat format, uint32_t head_dim, const Body& body) {
  switch (format) {
    case plugin::KvFormat::f32: return body(FloatLayout<float>(head_dim));
    case plugin::KvFormat::f16: return body(FloatLayout<F16>(head_dim));
    case plugin::KvFormat::q8: return body(QuantizedLayout<Q8Tile>(head_dim));
    default: return body(QuantizedLayout<Q4Tile>(head_dim));
  }
}

/// One layer's paged KV cache. A page holds each KV head's keys and then its values, in the layout
/// of the cache's format.
class PagedKvCache final : public PagePool {
 public:
  /// Refuses a format that has no kernel.
  explicit PagedKvCache(const tenon_pool_desc& desc)
      : PagedKvCache(desc, with_layout(plugin::kv_format_of(desc), desc.head_dim,
                                       [](const auto& layout) { return layout.bytes(); })) {}

  std::byte* keys(uint32_t id, uint32_t head) const {
    return page(id) + head * (bytes_.keys + bytes_.values);
  }

  std::byte* values(uint32_t id, uint32_t head) const { return keys(id, head) + bytes_.keys; }

  const plugin::KvFormat format;
  const uint32_t heads;
  const uint32_t head_dim;

 private:
  PagedKvCache(const tenon_pool_desc& desc, HeadBytes bytes)
      : PagePool(desc.group, desc.heads * (bytes.keys + bytes.values)),
        format(plugin::kv_format_of(desc)),
        heads(desc.heads),
        head_dim(desc.head_dim),
        bytes_(bytes) {}

  HeadBytes bytes_;
};

}  // namespace tenon::cpu
