#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <tenon/plugin/latent.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::reference {

/// A latent cache of floats that have been rounded to the pool's format.
class LatentPool final : public plugin::Pool {
 public:
  explicit LatentPool(const tenon_pool_desc& desc) : shape(desc), group(desc.group) {}

  size_t page_floats() const { return size_t{shape.page_entries()} * shape.heads * shape.head_dim; }

  void grow(uint32_t page_count) override {
    while (pages_.size() < page_count) pages_.emplace_back(page_floats());
  }

  /// [heads, head_dim]
  float* entry(const uint32_t* block_table, uint32_t index) {
    std::vector<float>& page = pages_[block_table[shape.page_of(index)]];
    return &page[size_t{shape.slot_of(index)} * shape.heads * shape.head_dim];
  }

  const plugin::LatentShape shape;
  const uint32_t group;

 private:
  std::vector<std::vector<float>> pages_;
};

}  // namespace tenon::reference
