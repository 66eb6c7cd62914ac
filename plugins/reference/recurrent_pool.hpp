#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <tenon/plugin/objects.hpp>

namespace tenon::reference {

/// One recurrent state in each page.
class RecurrentPool final : public plugin::Pool {
 public:
  explicit RecurrentPool(const tenon_pool_desc& desc)
      : group(desc.group), floats_(page_floats(desc)) {}

  static bool describes(const tenon_pool_desc& desc) {
    return desc.format == std::string_view(TENON_STATE_RECURRENT_F32);
  }

  static size_t page_floats(const tenon_pool_desc& desc) {
    return size_t{desc.heads} * desc.head_dim;
  }

  void grow(uint32_t page_count) override {
    while (pages_.size() < page_count) pages_.emplace_back(floats_);
  }

  float* page(uint32_t id) { return pages_[id].data(); }

  const uint32_t group;

 private:
  size_t floats_;
  std::vector<std::vector<float>> pages_;
};

}  // namespace tenon::reference
