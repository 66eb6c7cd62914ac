#pragma once

#include <cstdint>
#include <vector>

#include "memory.hpp"

namespace tenon::gpu {

/// A paged KV cache or recurrent state. Pages never move, so growing copies nothing. Kernels find a
/// page's address in a directory.
class Pool final : public plugin::Pool {
 public:
  Pool(Memory& memory, const tenon_pool_desc& desc)
      : memory_(memory), page_bytes_(page_bytes(desc)) {}

  /// Refuses a format that no kernel reads.
  static uint64_t page_bytes(const tenon_pool_desc& desc);

  /// The bytes of a page, with its entry in the directory.
  static uint64_t measure(const tenon_pool_desc& desc);

  void grow(uint32_t page_count) override;

  Address directory() const { return directory_.address(); }

 private:
  Memory& memory_;
  uint64_t page_bytes_;
  std::vector<Allocation> blocks_;
  std::vector<Address> pages_;
  Allocation directory_;
};

/// The bits of one element of a key or a value. Refuses any other kind of pool.
uint32_t element_bits(const tenon_pool_desc& desc);

/// The same for a latent cache. Refuses one with a stride or several heads.
uint32_t latent_bits(const tenon_pool_desc& desc);

bool is_recurrent(const tenon_pool_desc& desc);

}  // namespace tenon::gpu
