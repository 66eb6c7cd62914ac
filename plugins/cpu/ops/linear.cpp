// The linear op: one or more matmuls on the same input, such as QKV or the gate and up of an MLP,
// or a matmul for each head.

#include <algorithm>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "matmul/matrix.hpp"
#include "matmul/parallel.hpp"
#include "ops/kernels.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

/// Up to this many rows, each thread prepares all the activations for itself, which is quicker than
/// sharing the work and waiting for the others.
constexpr uint32_t private_rows = 2;

class LinearKernel final : public RegionKernel {
 public:
  LinearKernel(const tenon_node& node, const tenon_limits& limits, const KernelContext& context)
      : RegionKernel(context.threads),
        numa_nodes_(context.numa_nodes),
        matmuls_(per_thread<Matmul>(node.output_count)),
        ends_(per_thread<uint32_t>(numa_nodes_ * node.output_count)) {
    const uint32_t max_rows = plugin::max_rows(node.inputs[0], limits);
    for (uint32_t i = 0; i < node.output_count; ++i) {
      const auto* matrix = matrix_of(node, 2 * i, limits);
      const auto same = std::ranges::find_if(preparations_, [&](const Preparation& known) {
        return known.matrix->shares_inputs(*matrix);
      });
      const auto index = static_cast<size_t>(same - preparations_.begin());
      if (same == preparations_.end()) {
        preparations_.push_back({matrix, shared<std::byte>(matrix->prepared_bytes(max_rows)),
                                 per_thread<std::byte>(matrix->prepared_bytes(private_rows))});
      }
      outputs_.push_back({matrix, plugin::vector_of(node, 2 * i + 1), index});
    }
  }

  void run(const plugin::Call& call) const noexcept override {
    prepare(call);
    const std::span matmuls(matmuls_.in(call), outputs_.size());
    for (size_t i = 0; i < matmuls.size(); ++i) {
      const auto& [matrix, bias, preparation] = outputs_[i];
      matmuls[i] = {matrix, preparations_[preparation].in(call), bias, call.outputs[i]};
    }
    run_matmuls(call, matmuls, numa_nodes_, ends_.in(call));
  }

 private:
  static bool is_private(const plugin::Call& call) { return call.inputs[0].count <= private_rows; }

  /// The prepared activations for all the matrices that can share them.
  struct Preparation {
    const Matrix* matrix;
    Region<std::byte> common;
    Region<std::byte> own;

    std::byte* in(const plugin::Call& call) const {
      return (is_private(call) ? own : common).in(call);
    }
  };
  struct Output {
    const Matrix* matrix;
    const float* bias;
    size_t preparation;
  };

  void prepare(const plugin::Call& call) const {
    const plugin::Rows& x = call.inputs[0];
    for (const uint32_t row :
         is_private(call) ? std::views::iota(0U, x.count) : call.share(x.count)) {
      for (const Preparation& preparation : preparations_) {
        preparation.matrix->prepare(x, row, preparation.in(call));
      }
    }
    if (!is_private(call)) call.barrier();
  }

  uint32_t numa_nodes_;
  Region<Matmul> matmuls_;
  Region<uint32_t> ends_;
  std::vector<Preparation> preparations_;
  std::vector<Output> outputs_;
};

class HeadLinearKernel final : public RegionKernel {
 public:
  HeadLinearKernel(const tenon_node& node, const tenon_limits& limits, const KernelContext& context)
      : RegionKernel(context.threads),
        numa_nodes_(context.numa_nodes),
        matmuls_(per_thread<Matmul>(node.weight_count / 2)),
        ends_(per_thread<uint32_t>(numa_nodes_ * node.weight_count / 2)) {
    const uint32_t max_rows = plugin::max_rows(node.inputs[0], limits);
    for (uint32_t slot = 0; slot < node.weight_count; slot += 2) {
      const auto* matrix = matrix_of(node, slot, limits);
      heads_.push_back({matrix, plugin::vector_of(node, slot + 1),
                        shared<std::byte>(matrix->prepared_bytes(max_rows))});
    }
  }

  void run(const plugin::Call& call) const noexcept override {
    const uint32_t rows = call.inputs[0].count;
    for (const uint32_t item : call.share(static_cast<uint32_t>(heads_.size()) * rows)) {
      const Head& head = heads_[item / rows];
      head.matrix->prepare(columns_of(call.inputs[0], item / rows), item % rows,
                           head.prepared.in(call));
    }
    const std::span matmuls(matmuls_.in(call), heads_.size());
    for (size_t i = 0; i < heads_.size(); ++i) {
      const auto& [matrix, bias, prepared] = heads_[i];
      matmuls[i] = {matrix, prepared.in(call), bias, columns_of(call.outputs[0], i)};
    }
    call.barrier();
    run_matmuls(call, matmuls, numa_nodes_, ends_.in(call));
  }

 private:
  struct Head {
    const Matrix* matrix;
    const float* bias;
    Region<std::byte> prepared;
  };

  plugin::Rows columns_of(const plugin::Rows& all, size_t head) const {
    const auto width = static_cast<uint32_t>(all.columns / heads_.size());
    return {all.data + head * width, all.stride, width, all.count};
  }

  uint32_t numa_nodes_;
  Region<Matmul> matmuls_;
  Region<uint32_t> ends_;
  std::vector<Head> heads_;
};

}  // namespace

KernelPointer make_linear(const tenon_node& node, const tenon_limits& limits,
                          KernelContext& context) {
  return std::make_unique<LinearKernel>(node, limits, context);
}

KernelPointer make_linear_by_head(const tenon_node& node, const tenon_limits& limits,
                                  KernelContext& context) {
  return std::make_unique<HeadLinearKernel>(node, limits, context);
}

}  // namespace tenon::cpu
