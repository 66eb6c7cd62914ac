// The kernel of each op. Vectors are PlainWeight objects, an adapter's matrices are LoraMatrix
// objects, and other matrices are Matrix objects. A pool is a PagedKvCache, a LatentCache, or a
// plain PagePool for recurrent state.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <tenon/plugin/kernel.hpp>

namespace tenon::cpu {

class CosSinCache;

/// What a device's kernels have in common.
struct KernelContext {
  uint32_t threads = 1;
  uint32_t numa_nodes = 1;
  std::vector<std::weak_ptr<CosSinCache>> cos_sin_caches;
};

using KernelPointer = std::unique_ptr<plugin::Kernel>;
using MakeKernel = KernelPointer(const tenon_node& node, const tenon_limits& limits,
                                 KernelContext& context);

MakeKernel make_embed, make_select_rows, make_supply_rows, make_norm, make_add,
    make_mul;                                              // rowwise.cpp
MakeKernel make_activation;                                // activation.cpp
MakeKernel make_concat, make_sum, make_softmax, make_mix;  // runs.cpp
MakeKernel make_linear, make_linear_by_head;               // linear.cpp
MakeKernel make_lora;                                      // lora.cpp
MakeKernel make_rope;                                      // rope.cpp
MakeKernel make_kv_write, make_latent_write;               // kv_write.cpp
MakeKernel make_attention;                                 // attention.cpp
MakeKernel make_latent_attention;                          // latent_attention.cpp
MakeKernel make_indexer;                                   // indexer.cpp
MakeKernel make_moe_route, make_scored_route, make_argmax, make_moe_combine;  // moe_routing.cpp
MakeKernel make_moe_experts;                                                  // moe_experts.cpp
MakeKernel make_causal_conv1d;                                                // convolution.cpp
MakeKernel make_gated_delta;                                                  // gated_delta.cpp
MakeKernel make_selective_scan;                                               // selective_scan.cpp
MakeKernel make_compress;                                                     // compress.cpp

}  // namespace tenon::cpu
