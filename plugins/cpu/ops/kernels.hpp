// The kernel of each op. Vectors are PlainWeights, matrices are Matrix objects, pools are KvPools.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <tenon/plugin/kernel.hpp>

namespace tenon::cpu {

class RotationTable;

/// What a device's kernels have in common.
struct KernelContext {
  uint32_t threads = 1;
  std::vector<std::weak_ptr<RotationTable>> rotation_tables;
};

using KernelPointer = std::unique_ptr<plugin::Kernel>;
using MakeKernel = KernelPointer(const tenon_node& node, const tenon_limits& limits,
                                 KernelContext& context);

MakeKernel make_embed, make_select_rows, make_norm, make_activation, make_add;  // rowwise.cpp
MakeKernel make_linear;                                                         // linear.cpp
MakeKernel make_rope;                                                           // rope.cpp
MakeKernel make_kv_write, make_attention;                                       // attention.cpp

}  // namespace tenon::cpu
