#pragma once

#include <memory>
#include <span>

#include <tenon/plugin/node_plan.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "kv_pool.hpp"
#include "latent_pool.hpp"
#include "ops.hpp"
#include "recurrent_pool.hpp"

namespace tenon::reference {

/// Accepts every node that the ABI defines.
class ReferenceDevice : public plugin::KernelDevice {
 public:
  using KernelDevice::KernelDevice;

  const char* supports(const tenon_node& node, const tenon_limits& /*limits*/) override {
    factory_for(node.op);
    plugin::expect_f32_operands(node);
    plugin::expect_known_constants(node, TENON_ACTIVATION_SIGNED_SQRT, TENON_NORM_L2_CLIP);
    for (const tenon_weight_desc* weight : std::span(node.weight_descs, node.weight_count)) {
      if (weight != nullptr) plugin::decoder_for(*weight);
    }
    if (node.pool_desc != nullptr && !RecurrentPool::describes(*node.pool_desc) &&
        !plugin::is_latent(*node.pool_desc)) {
      plugin::kv_format_of(*node.pool_desc);
    }
    return TENON_PRECISION_F32;
  }

  plugin::WeightSize measure_weight(const tenon_weight_desc& desc) override {
    return plugin::PlainWeight::measure(desc);
  }

  std::unique_ptr<plugin::Weight> create_weight(const tenon_weight_desc& desc) override {
    return std::make_unique<plugin::PlainWeight>(desc);
  }

  std::unique_ptr<plugin::Weight> borrow_weight(const tenon_weight_desc& desc,
                                                const std::byte* rows) override {
    return std::make_unique<plugin::PlainWeight>(desc, rows);
  }

  uint64_t measure_page(const tenon_pool_desc& desc) override {
    if (RecurrentPool::describes(desc)) return RecurrentPool::page_floats(desc) * sizeof(float);
    if (plugin::is_latent(desc)) return LatentPool(desc).page_floats() * sizeof(float);
    return KvPool::page_floats(desc.heads, desc.head_dim) * sizeof(float);
  }

  std::unique_ptr<plugin::Pool> create_pool(const tenon_pool_desc& desc) override {
    if (RecurrentPool::describes(desc)) return std::make_unique<RecurrentPool>(desc);
    if (plugin::is_latent(desc)) return std::make_unique<LatentPool>(desc);
    return std::make_unique<KvPool>(desc);
  }

 protected:
  std::unique_ptr<plugin::Kernel> make_kernel(const tenon_node& node,
                                              const tenon_limits& limits) override {
    return factory_for(node.op)(node, limits, host().thread_count);
  }
};

}  // namespace tenon::reference
