#include "pool.hpp"

#include <bit>
#include <string_view>

#include <tenon/plugin/kv_format.hpp>
#include <tenon/plugin/latent.hpp>

#include "sizes.hpp"

namespace tenon::gpu {

static_assert(page_tokens == TENON_PAGE_TOKENS && no_page == TENON_NO_PAGE);

bool is_recurrent(const tenon_pool_desc& desc) {
  return desc.format == std::string_view(TENON_STATE_RECURRENT_F32);
}

uint32_t element_bits(const tenon_pool_desc& desc) {
  switch (plugin::kv_format_of(desc)) {
    case plugin::KvFormat::f32: return 32;
    case plugin::KvFormat::f16: return 16;
    case plugin::KvFormat::q8: return 8;
    default: return 4;
  }
}

uint32_t latent_bits(const tenon_pool_desc& desc) {
  if (!plugin::is_latent(desc))
    plugin::refuse(std::string("no kernel for a cache of format ") + desc.format);
  const plugin::LatentShape shape(desc);
  if (shape.heads != 1 || shape.stride != 1)
    plugin::refuse("no kernel for a latent cache that is compressed or has several heads");
  return shape.is_f16 ? 16 : 32;
}

uint64_t Pool::page_bytes(const tenon_pool_desc& desc) {
  if (is_recurrent(desc)) return aligned(product_of(desc.heads, desc.head_dim, sizeof(float)));
  if (plugin::is_latent(desc))
    return aligned(product_of(divide_up(desc.head_dim, 4), page_tokens, latent_bits(desc) / 2));
  return product_of(desc.heads, 2, divide_up(desc.head_dim, run_columns),
                    cached_run_bytes(element_bits(desc)));
}

uint64_t Pool::measure(const tenon_pool_desc& desc) {
  // A directory has room to double, and the old one is still there while it is replaced.
  return page_bytes(desc) + 3 * sizeof(Address);
}

void Pool::grow(uint32_t page_count) {
  if (page_count <= pages_.size()) return;
  const Allocation block = memory_.allocate(product_of(page_count - pages_.size(), page_bytes_));
  std::vector<Address> pages = pages_;
  for (uint64_t at = 0; at < block.bytes(); at += page_bytes_)
    pages.push_back(block.address() + at);

  const uint64_t needed = page_count * sizeof(Address);
  const bool moves = needed > directory_.bytes();
  const Allocation directory = moves ? memory_.allocate(std::bit_ceil(needed)) : directory_;
  memory_.driver()->upload(directory.address(), std::as_bytes(std::span(pages)));

  blocks_.push_back(block);
  pages_ = std::move(pages);
  directory_ = directory;
  if (moves) memory_.note_move();
}

}  // namespace tenon::gpu
