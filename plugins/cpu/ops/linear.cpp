#include <algorithm>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "matrix.hpp"
#include "ops/kernels.hpp"

namespace tenon::cpu {
namespace {

/// Up to this many rows, each thread prepares all the activations for itself, which is quicker than
/// sharing the work and waiting for the others.
constexpr uint32_t private_rows = 2;

class Linear final : public plugin::Kernel {
 public:
  Linear(const tenon_node& node, const tenon_limits& limits, uint32_t threads) {
    const uint32_t max_rows = plugin::max_rows(node.inputs[0], limits);
    for (uint32_t i = 0; i < node.output_count; ++i) {
      const auto* matrix = plugin::weight_of<Matrix>(node, 2 * i);
      const auto same = std::ranges::find_if(preparations_, [&](const Preparation& known) {
        return known.matrix->shares_inputs(*matrix);
      });
      const auto index = static_cast<size_t>(same - preparations_.begin());
      if (same == preparations_.end()) {
        const size_t private_bytes = matrix->prepared_bytes(private_rows);
        preparations_.push_back({matrix, workspace_bytes_, private_bytes});
        workspace_bytes_ += std::max(matrix->prepared_bytes(max_rows), threads * private_bytes);
      }
      products_.push_back({matrix, plugin::vector_of(node, 2 * i + 1), index});
    }
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const plugin::Call& call) const noexcept override {
    prepare(call);
    const uint32_t rows = call.inputs[0].count;
    uint32_t pieces = 0;
    for (const Product& product : products_) pieces += product.matrix->piece_count(rows);

    call.distribute(pieces, [&](uint32_t piece) {
      size_t i = 0;
      for (; piece >= products_[i].matrix->piece_count(rows); ++i) {
        piece -= products_[i].matrix->piece_count(rows);
      }
      const auto& [matrix, bias, preparation] = products_[i];
      matrix->multiply(piece, prepared(call, preparations_[preparation]), bias, call.outputs[i]);
    });
  }

 private:
  /// The activations in one format.
  struct Preparation {
    const Matrix* matrix;
    size_t offset;
    size_t private_bytes;
  };
  struct Product {
    const Matrix* matrix;
    const float* bias;
    size_t preparation;
  };

  static bool is_private(const plugin::Call& call) { return call.inputs[0].count <= private_rows; }

  static std::byte* prepared(const plugin::Call& call, const Preparation& preparation) {
    const size_t copy = is_private(call) ? call.team.index : 0;
    return call.workspace + preparation.offset + copy * preparation.private_bytes;
  }

  void prepare(const plugin::Call& call) const {
    const plugin::Rows& x = call.inputs[0];
    for (const uint32_t row :
         is_private(call) ? std::views::iota(0U, x.count) : call.share(x.count)) {
      for (const Preparation& preparation : preparations_) {
        preparation.matrix->prepare(x, row, prepared(call, preparation));
      }
    }
    if (!is_private(call)) call.barrier();
  }

  std::vector<Preparation> preparations_;
  std::vector<Product> products_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

KernelPointer make_linear(const tenon_node& node, const tenon_limits& limits,
                          KernelContext& context) {
  return std::make_unique<Linear>(node, limits, context.threads);
}

}  // namespace tenon::cpu
