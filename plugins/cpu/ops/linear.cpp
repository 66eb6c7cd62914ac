#include <algorithm>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "matrix.hpp"
#include "ops/kernels.hpp"
#include "ops/products.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

/// Up to this many rows, each thread prepares all the activations for itself, which is quicker than
/// sharing the work and waiting for the others.
constexpr uint32_t private_rows = 2;

class Linear final : public RegionKernel {
 public:
  Linear(const tenon_node& node, const tenon_limits& limits, const KernelContext& context)
      : RegionKernel(context.threads),
        numa_nodes_(context.numa_nodes),
        products_(per_thread<Product>(node.output_count)),
        ends_(per_thread<uint32_t>(numa_nodes_ * node.output_count)) {
    const uint32_t max_rows = plugin::max_rows(node.inputs[0], limits);
    for (uint32_t i = 0; i < node.output_count; ++i) {
      const auto* matrix = plugin::weight_of<Matrix>(node, 2 * i);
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
    const std::span products(products_.in(call), outputs_.size());
    for (size_t i = 0; i < products.size(); ++i) {
      const auto& [matrix, bias, preparation] = outputs_[i];
      products[i] = {matrix, preparations_[preparation].in(call), bias, call.outputs[i]};
    }
    multiply_all(call, products, numa_nodes_, ends_.in(call));
  }

 private:
  static bool is_private(const plugin::Call& call) { return call.inputs[0].count <= private_rows; }

  /// The activations in one format.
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
  Region<Product> products_;
  Region<uint32_t> ends_;
  std::vector<Preparation> preparations_;
  std::vector<Output> outputs_;
};

}  // namespace

KernelPointer make_linear(const tenon_node& node, const tenon_limits& limits,
                          KernelContext& context) {
  return std::make_unique<Linear>(node, limits, context);
}

}  // namespace tenon::cpu
